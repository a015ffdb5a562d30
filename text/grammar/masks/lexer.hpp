#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "text/grammar/masks/byte_set.hpp"
#include "text/grammar/masks/meter.hpp"
#include "text/grammar/numbers/number_set.hpp"

namespace troupe::grammar {

using LexState = std::uint32_t;

/// One terminal's deterministic automaton over bytes, built a state at a time on first use.
/// Every state but `dead` can reach one that accepts.
class Lexer {
 public:
  static constexpr LexState dead = 0;
  static constexpr LexState start = 1;

  struct Row {
    /// For each byte, twice the next state, plus 1 if the byte starts a character of the text.
    std::array<std::uint32_t, 256> entries{};
    ByteSet bytes;

    void set(std::uint8_t byte, LexState target, bool starts_character) {
      if (target == dead) return;
      entries[byte] = 2 * target + (starts_character ? 1 : 0);
      bytes.add(byte);
    }
  };

  virtual ~Lexer() = default;

  /// The reference lasts as long as the lexer.
  const Row& row(LexState state) {
    const Row* known = states_[state].row.get();
    return known != nullptr ? *known : build_row(state);
  }
  bool accepts(LexState state) const { return states_[state].accepts; }
  /// Whether any byte may follow. May be true when none does.
  bool goes_on(LexState state) const { return states_[state].goes_on; }

 protected:
  explicit Lexer(Meter& meter) : meter_(&meter), states_(1) {}

  LexState add_state(bool accepts, bool goes_on);
  virtual void fill_row(LexState state, Row& row) = 0;

  Meter* meter_;

 private:
  struct State {
    std::unique_ptr<Row> row;
    bool accepts = false;
    bool goes_on = false;
  };

  const Row& build_row(LexState state);

  std::vector<State> states_;
};

class NumberLexer final : public Lexer {
 public:
  NumberLexer(NumberSet numbers, Meter& meter);

 private:
  struct Prefix {
    std::string text;
    std::string next_bytes;
  };

  LexState state_for(std::string representative);
  void fill_row(LexState state, Row& row) override;

  NumberSet numbers_;
  std::unordered_map<std::string, LexState> ids_;
  std::vector<Prefix> prefixes_;  // From `start` on.
};

}  // namespace troupe::grammar
