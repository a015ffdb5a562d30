#pragma once

#include "text/grammar/schema/punctuation.hpp"

namespace troupe::grammar {

/// What a JSON object holds: its named properties in order, then any others.
struct ObjectLayout {
  struct Member {
    Symbol key;
    Symbol value;
    bool required = false;
    bool key_has_colon = false;
  };

  std::vector<Member> named;
  /// The choices for the first of the others, and for each later one.
  std::vector<Member> first_other;
  std::vector<Member> later_other;
  bool needs_other = false;
  std::uint32_t other_keys = 0;  // How many there are, as far as `counts.min` cares.
  bool distinct = false;
  Counts counts;
};

/// Some object must fit the layout.
std::unique_ptr<Rule> object_rule(ObjectLayout layout, const Punctuation& punctuation);

}  // namespace troupe::grammar
