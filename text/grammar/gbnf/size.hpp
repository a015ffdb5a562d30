#pragma once

#include <algorithm>

#include "text/grammar/strings/string_set.hpp"

namespace troupe::grammar::gbnf {

/// An estimate of the automaton for an expression, which has a state after each character. It can
/// be quadratic: every last character of one part is linked to every first one of the next.
struct Size {
  static constexpr double endless = 1e12;

  double inner = 0;  // Nodes, and the work of linking the characters.
  double first = 1;  // The work of linking one state to the start.
  double last = 0;   // The states at which it can end.
  bool may_be_empty = true;
  int height = 0;

  static Size of_text(std::size_t length) {
    return {3.0 * static_cast<double>(length), 2, 1, false};
  }
  static Size of_class(std::size_t ranges) {
    return {1 + static_cast<double>(ranges), 1 + static_cast<double>(ranges), 1, false};
  }

  double total() const { return inner + first + last; }

  Size followed_by(const Size& next) const {
    return Size{inner + next.inner + last * next.first + 1, first + (may_be_empty ? next.first : 0),
                next.last + (next.may_be_empty ? last : 0), may_be_empty && next.may_be_empty,
                std::max(height, next.height)}
        .capped();
  }

  Size or_else(const Size& other) const {
    return Size{inner + other.inner + 1, first + other.first + 1, last + other.last,
                may_be_empty || other.may_be_empty, std::max(height, other.height)}
        .capped();
  }

  Size repeated(Counts counts) const {
    const double copies = counts.max == unlimited ? std::max(counts.min, 1U) : counts.max;
    const double reach = may_be_empty ? copies : 1;  // The copies that one step can enter.
    const double optional = may_be_empty ? copies : copies - std::max(counts.min, 1U) + 1;
    return Size{copies * (inner + 1 + last * (first + 1) * reach), (first + 1) * reach,
                last * optional, may_be_empty || counts.min == 0, height}
        .capped();
  }

 private:
  Size capped() const {
    return {std::min(inner, endless), std::min(first, endless), std::min(last, endless),
            may_be_empty, height};
  }
};

}  // namespace troupe::grammar::gbnf
