#pragma once

#include <filesystem>
#include <vector>

#include "cli/bench/target.hpp"

namespace troupe::bench {

/// Reads a prompt from each line that is not blank: plain text, or JSON that is a string or has
/// `prompt` or `messages`, and perhaps its own `max_tokens`. Throws std::runtime_error naming the
/// file and the line.
std::vector<Job> read_prompt_file(const std::filesystem::path& path, int max_tokens);

}  // namespace troupe::bench
