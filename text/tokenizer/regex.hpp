#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>

#include "text/token.hpp"
#include "text/tokenizer/ascii_rule.hpp"

struct pcre2_real_code_8;

namespace troupe::tokenizer {

/// A compiled pattern, safe to share between threads.
class Regex {
 public:
  /// From Oniguruma's dialect, which tokenizer.json uses. Throws Unsupported for a construct that
  /// PCRE2 lacks or reads differently.
  static Regex from_oniguruma(std::string_view pattern);

  static Regex literal(std::string_view text);

  /// The first match at or after the character boundary `from`. `text` is valid UTF-8.
  std::optional<ByteRange> find(std::string_view text, std::size_t from) const {
    const std::size_t size = ascii_rule_ ? ascii_rule_->match_size(text.substr(from)) : 0;
    return size > 0 ? ByteRange{from, from + size} : search(text, from);
  }

 private:
  Regex(std::string_view pattern, unsigned options);
  std::optional<ByteRange> search(std::string_view text, std::size_t from) const;

  std::shared_ptr<pcre2_real_code_8> code_;
  bool is_compiled_ = false;  // To machine code. Otherwise PCRE2 interprets.
  std::optional<AsciiRule> ascii_rule_;
};

}  // namespace troupe::tokenizer
