#include "text/grammar/masks/lexer.hpp"

namespace troupe::grammar {

LexState Lexer::add_state(bool accepts, bool goes_on) {
  meter_->charge(2, 2 * sizeof(State));
  states_.push_back({.accepts = accepts, .goes_on = goes_on});
  return static_cast<LexState>(states_.size() - 1);
}

const Lexer::Row& Lexer::build_row(LexState state) {
  meter_->check();
  auto row = std::make_unique<Row>();
  fill_row(state, *row);
  meter_->charge(50, sizeof(Row) + 16);
  states_[state].row = std::move(row);
  return *states_[state].row;
}

NumberLexer::NumberLexer(NumberSet numbers, Meter& meter)
    : Lexer(meter), numbers_(std::move(numbers)) {
  meter.charge(10, sizeof(*this) + numbers_.bytes() + numbers_.identity().size());
  state_for("");
}

LexState NumberLexer::state_for(std::string representative) {
  if (const auto known = ids_.find(representative); known != ids_.end()) return known->second;
  NumberSet::Continuation next = numbers_.after(representative);
  const LexState state = add_state(next.complete, !next.bytes.empty());
  meter_->charge(100, 192 + 2 * representative.size());
  ids_.emplace(representative, state);
  prefixes_.push_back({std::move(representative), std::move(next.bytes)});
  return state;
}

void NumberLexer::fill_row(LexState state, Row& row) {
  const Prefix prefix = prefixes_[state - start];
  for (const char byte : prefix.next_bytes) {
    row.set(byte, state_for(numbers_.representative(prefix.text + byte)), false);
  }
  meter_->charge(50 * prefix.next_bytes.size(), 0);
}

}  // namespace troupe::grammar
