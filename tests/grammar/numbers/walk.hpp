#pragma once

#include <catch2/catch.hpp>
#include <random>
#include <string>

#include "text/grammar/numbers/number_set.hpp"

namespace troupe::grammar::number_testing {

template <class... Sets>
NumberSet all_of(const Sets&... sets) {
  CompileBudget budget;
  NumberSet result;
  ((result = intersect(result, sets, budget)), ...);
  return result;
}

/// Goes by representatives, as an automaton does.
inline bool writes(const NumberSet& set, std::string_view text) {
  std::string state;
  for (const char byte : text) {
    if (set.after(state).bytes.find(byte) == std::string::npos) return false;
    state = set.representative(state + byte);
  }
  return set.after(state).complete;
}

/// Fails at a dead end, or where a representative's future differs from its prefix's.
inline std::string random_member(const NumberSet& set, std::mt19937& random) {
  const unsigned patience = 1 + random() % 24;
  const char favourite = "0009e."[random() % 6];  // Limits show in runs of one digit.
  std::string text;
  for (std::string state;; state = set.representative(state + text.back())) {
    const auto [bytes, complete] = set.after(text);
    const NumberSet::Continuation represented = set.after(state);
    if (represented.bytes != bytes || represented.complete != complete) {
      FAIL(state << " does not represent " << text);
    }
    if (complete && (bytes.empty() || random() % patience == 0)) return text;
    if (bytes.empty()) FAIL(text << " is a dead end");
    const bool favours = bytes.find(favourite) != std::string::npos && random() % 2 == 0;
    text += favours ? favourite : bytes[random() % bytes.size()];
  }
}

}  // namespace troupe::grammar::number_testing
