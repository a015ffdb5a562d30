#pragma once

#include <optional>
#include <vector>

#include "metrics/timings.hpp"

namespace troupe {

/// What was observed of one choice, beside its timings.
struct ChoiceFacts {
  enum class Limit { none, max_tokens, context };

  int prompt_tokens = 0;  // Of the whole request.
  int context_tokens = 0;
  int generated_tokens = 0;
  std::optional<double> early_end_probability;  // Set when the model ended before any text.
  bool raw_prompt_for_chat_model = false;
  bool constrained = false;  // By a schema or another grammar.
  Limit cut_by = Limit::none;
  int preemptions = 0;
  double bytes_per_token = 0;        // Weights and KV that one decoding step reads.
  double read_bytes_per_second = 0;  // The device's measured rate; 0 when unknown.
  bool quantised = false;
};

/// What dominated or surprised. docs/timings.md states each note's condition.
std::vector<Note> derive_notes(const Timings& timings, const ChoiceFacts& facts);

}  // namespace troupe
