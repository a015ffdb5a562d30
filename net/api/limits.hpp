#pragma once

#include <cstddef>

// Limits on the shape of a request. Each keeps a small body from costing much more than its size.
namespace troupe::api {

/// Messages, input items, content parts, tools and the like.
inline constexpr std::size_t max_list_entries = 16384;

/// Prompts times `n`, in one completion.
inline constexpr std::size_t max_completion_choices = 2048;

/// Each prompt of a list gets its own copy of the stop strings, biases and salt.
inline constexpr std::size_t max_copied_bytes = 16 << 20;

/// A conversation that `previous_response_id` has built up, as JSON.
inline constexpr std::size_t max_history_bytes = 16 << 20;

inline constexpr std::size_t max_detokenize_tokens = 1 << 20;

}  // namespace troupe::api
