#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/refusal.hpp"

namespace troupe::grammar {

inline constexpr char32_t last_character = 0x10FFFF;

class Automaton;
using AutomatonPtr = std::shared_ptr<const Automaton>;

/// A set of texts, as a nondeterministic automaton over characters with no empty edges. It starts
/// at state 0, and every state can reach one that accepts; so the empty set has no states.
/// No edge holds a surrogate. Immutable.
class Automaton {
 public:
  struct Edge {
    char32_t first = 0;
    char32_t last = 0;
    std::uint32_t target = 0;

    bool operator==(const Edge&) const = default;
  };

  /// Takes edges in any order. `finish` drops surrogates, and states that lead nowhere.
  class Builder {
   public:
    std::uint32_t add_state(bool accepts);
    void set_accepts(std::uint32_t state);
    void add_edge(std::uint32_t source, Edge edge);
    AutomatonPtr finish();

   private:
    std::vector<std::uint8_t> accepts_;
    std::vector<std::pair<std::uint32_t, Edge>> edges_;
  };

  std::uint32_t size() const { return static_cast<std::uint32_t>(accepts_.size()); }
  std::size_t edge_count() const { return edges_.size(); }
  bool empty() const { return accepts_.empty(); }
  bool accepts(std::uint32_t state) const { return accepts_[state] != 0; }

  /// Ordered by `first`; they may overlap.
  std::span<const Edge> edges(std::uint32_t state) const {
    return {edges_.data() + first_edge_[state], edges_.data() + first_edge_[state + 1]};
  }

  /// `text` is valid UTF-8.
  bool matches(std::string_view text) const;

  /// Of the structure: equal automata hold the same texts, but not the other way round.
  std::uint64_t hash() const { return hash_; }
  bool operator==(const Automaton&) const = default;

  std::size_t bytes() const;

 private:
  std::uint64_t hash_ = 0;
  std::vector<std::uint8_t> accepts_;
  std::vector<std::uint32_t> first_edge_;
  std::vector<Edge> edges_;
};

/// Always the same object.
const AutomatonPtr& any_text();

// These three are deterministic. The first two take time linear in the texts' length.
AutomatonPtr one_of_texts(std::span<const std::string> texts);
AutomatonPtr none_of_texts(std::span<const std::string> texts);
AutomatonPtr text_without(std::span<const std::string> substrings, CompileBudget& budget);

AutomatonPtr intersect(const AutomatonPtr& left, const AutomatonPtr& right, CompileBudget& budget);
AutomatonPtr complement(const AutomatonPtr& automaton, CompileBudget& budget);

}  // namespace troupe::grammar
