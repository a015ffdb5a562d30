#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

namespace troupe::tokenizer {

inline constexpr std::string_view gpt2_pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view llama3_pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view qwen2_pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

/// One of the three usual patterns, worked out by hand for ASCII. Words are so short that entering
/// PCRE2 for each takes nearly half the time of encoding.
class AsciiRule {
 public:
  static std::optional<AsciiRule> of(std::string_view pattern);

  /// The size of the match that starts `text`, or zero when only the pattern can tell.
  std::size_t match_size(std::string_view text) const;

 private:
  explicit AsciiRule(std::size_t max_digits) : max_digits_(max_digits) {}

  std::size_t max_digits_;  // Zero for GPT-2's pattern.
};

}  // namespace troupe::tokenizer
