#pragma once

#include "text/grammar/schema/punctuation.hpp"

namespace troupe::grammar {

/// What a JSON object holds: its named properties in order, and others.
struct ObjectLayout {
  static constexpr std::size_t max_others = 1024;

  struct Member {
    Symbol key;
    Symbol value;
    bool required = false;
    bool key_has_colon = false;
  };

  std::vector<Member> named;
  std::vector<Member> others;
  /// Others wait for this many named ones, so that the keys of those can be forced.
  std::uint32_t others_from = 0;
  std::vector<Member> needed_other;  // If there are any, one of these follows the named ones.
  std::uint32_t other_keys = 0;      // How many there are, as far as `counts.min` cares.
  bool others_last = false;          // Where something depends on counting them.
  bool distinct = false;
  Counts counts;
};

/// Some object must fit the layout.
std::unique_ptr<Rule> object_rule(ObjectLayout layout, const Punctuation& punctuation);

}  // namespace troupe::grammar
