#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "text/grammar/refusal.hpp"
#include "text/json/value.hpp"

namespace troupe::grammar {

/// A set of JSON numbers, and the ways to write them. Immutable, cheap to copy, and thread-safe.
/// Every `json::Value` here is a number, taken as its shortest decimal spelling.
/// A number has at most 38 digits before its exponent and 3 in it, and stays a member when a reader
/// rounds it to a double. Unless the set is every number, an exponent follows only 1 to 9 and any
/// fraction; integers take one only if they are listed, or if digits can write none of them.
class NumberSet {
 public:
  /// Every number.
  NumberSet();

  /// With `plain`, written without a fraction, as draft 4 demands.
  static NumberSet integers(bool plain);
  static NumberSet at_least(const json::Value& bound, bool exclusive);
  static NumberSet at_most(const json::Value& bound, bool exclusive);
  static NumberSet multiples_of(const json::Value& positive);
  static NumberSet non_multiples_of(const json::Value& positive);
  static NumberSet one_of(std::span<const json::Value> numbers);
  static NumberSet none_of(std::span<const json::Value> numbers);

  /// Throws Refusal.
  friend NumberSet intersect(const NumberSet& left, const NumberSet& right, CompileBudget& budget);

  /// Whether no number of it can be written.
  bool empty() const;

  /// How many numbers of it can be written that differ as doubles, or `limit` if that is fewer.
  std::uint32_t count_up_to(std::uint32_t limit, CompileBudget& budget) const;

  struct Continuation {
    std::string bytes;      // Each extends the prefix to another from which a number can be ended.
    bool complete = false;  // The prefix is itself a number of the set.
  };
  /// `prefix` is empty, or was reached through `bytes` or `representative`.
  Continuation after(std::string_view prefix) const;

  /// A prefix with exactly the same futures. Many prefixes share one, which keeps automata small.
  std::string representative(std::string_view prefix) const;

  /// Equal only for sets that hold the same numbers in the same spellings.
  const std::string& identity() const;
  std::size_t bytes() const;

 private:
  struct Terms;
  std::shared_ptr<const Terms> terms_;  // Null for every number.
};

}  // namespace troupe::grammar
