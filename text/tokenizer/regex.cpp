#include "text/tokenizer/regex.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <fmt/format.h>
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <limits>
#include <new>
#include <string>

#include "text/tokenizer/fields.hpp"

namespace troupe::tokenizer {
namespace {

/// Address space, touched only by patterns that repeat a group.
constexpr std::size_t max_jit_stack_bytes = std::size_t{256} << 20;

std::string describe(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

/// What one thread needs to run any pattern.
struct Matcher {
  template <class T>
  using Owned = std::unique_ptr<T, void (*)(T*)>;

  Matcher() {
    if (!data || !context) throw std::bad_alloc();
    // Giving back a run of spaces costs a step a space, so the default limit would fail long runs.
    pcre2_set_match_limit(context.get(), std::numeric_limits<std::uint32_t>::max());
    pcre2_jit_stack_assign(context.get(), nullptr, stack.get());
  }

  Owned<pcre2_match_data> data{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  Owned<pcre2_match_context> context{pcre2_match_context_create(nullptr), pcre2_match_context_free};
  Owned<pcre2_jit_stack> stack{pcre2_jit_stack_create(32 << 10, max_jit_stack_bytes, nullptr),
                               pcre2_jit_stack_free};
};

/// Rewrites a pattern from Oniguruma's dialect to PCRE2's, construct by construct.
class Translator {
 public:
  explicit Translator(std::string_view pattern) : rest_(pattern) {}

  std::string run() {
    while (!rest_.empty()) {
      if (rest_[0] == '\\') {
        escape();
      } else if (in_class_) {
        class_member();
      } else {
        outside_class();
      }
    }
    return std::move(result_);
  }

 private:
  void escape() {
    const char letter = rest_.size() > 1 ? rest_[1] : '\\';
    if (letter == 's' || letter == 'S') {
      // PCRE2's own \s also takes U+180E.
      replace(2, letter == 's' ? "\\p{White_Space}" : "\\P{White_Space}");
    } else if (letter == 'p' || letter == 'P') {
      // A name longer than a category's is a script, which PCRE2 would widen to its extensions.
      const std::size_t size = size_through('}');
      if (size < 5) refuse(size);
      replace(3, fmt::format("\\{}{{{}", letter, size > 6 ? "sc:" : ""));
      copy(size - 3);
    } else if (letter == 'u' && rest_.size() >= 6) {
      replace(6, fmt::format("\\x{{{}}}", rest_.substr(2, 4)));
    } else if (rest_.starts_with("\\x{")) {
      copy(size_through('}'));
    } else if (std::isalnum(static_cast<unsigned char>(letter)) == 0 ||
               std::string_view("dDfnrtAzZ").find(letter) != std::string_view::npos ||
               (letter == 'x' && rest_.size() > 2 && rest_[2] < '8')) {
      copy(2);
    } else {
      refuse(2);
    }
  }

  void class_member() {
    if (rest_[0] == '[' || rest_.starts_with("&&")) refuse(2);
    in_class_ = rest_[0] != ']';
    copy(1);
  }

  void outside_class() {
    if (rest_[0] == '[') {
      in_class_ = true;
      copy(rest_.starts_with("[^") ? 2 : 1);
      if (rest_.starts_with(']')) copy(1);
    } else if (rest_.starts_with("(?")) {
      constexpr std::array groups{"(?:", "(?i:", "(?=", "(?!", "(?<=", "(?<!", "(?>"};
      const auto opens = [this](const char* group) { return rest_.starts_with(group); };
      if (std::ranges::none_of(groups, opens)) refuse(4);
      copy(2);
    } else if (rest_[0] == '{') {
      // To Oniguruma {,n} is a count, and {n,m}+ and {n}? repeat a count.
      const std::size_t size = size_through('}');
      const bool is_range = rest_.substr(0, size).find(',') != std::string_view::npos;
      const std::string_view next = rest_.substr(size, 1);
      if (rest_.starts_with("{,") || next == "+" || (next == "?" && !is_range)) refuse(size + 1);
      copy(1);
    } else {
      copy(1);
    }
  }

  /// Zero when the rest has no such character.
  std::size_t size_through(char last) const { return rest_.find(last) + 1; }

  void copy(std::size_t size) { replace(size, rest_.substr(0, size)); }

  void replace(std::size_t size, std::string_view text) {
    if (size == 0 || size > rest_.size()) refuse(rest_.size());
    result_ += text;
    rest_.remove_prefix(size);
  }

  [[noreturn]] void refuse(std::size_t size) const {
    throw Unsupported(fmt::format("{:?} in a Split pattern", rest_.substr(0, size)));
  }

  std::string_view rest_;
  std::string result_;
  bool in_class_ = false;
};

}  // namespace

Regex Regex::from_oniguruma(std::string_view pattern) {
  Regex regex("(*LF)" + Translator(pattern).run(), PCRE2_UCP | PCRE2_MULTILINE);
  regex.ascii_rule_ = AsciiRule::of(pattern);
  return regex;
}

Regex Regex::literal(std::string_view text) {
  return {text, PCRE2_LITERAL};
}

Regex::Regex(std::string_view pattern, unsigned options) {
  int error = 0;
  PCRE2_SIZE error_offset = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(),
                            options | PCRE2_UTF, &error, &error_offset, nullptr),
              pcre2_code_free);
  if (!code_) throw Unsupported(fmt::format("a Split pattern ({})", describe(error)));
  is_compiled_ = pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE) == 0;
}

std::optional<ByteRange> Regex::search(std::string_view text, std::size_t from) const {
  thread_local const Matcher matcher;
  // Checking the encoding would read the whole rest of the text for every match.
  const auto match = is_compiled_ ? pcre2_jit_match : pcre2_match;
  const int result = match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(),
                           from, PCRE2_NO_UTF_CHECK, matcher.data.get(), matcher.context.get());
  if (result == PCRE2_ERROR_NOMATCH) return std::nullopt;
  if (result < 0) {
    throw std::runtime_error("the tokenizer's pattern cannot split this text: " + describe(result));
  }
  const PCRE2_SIZE* offsets = pcre2_get_ovector_pointer(matcher.data.get());
  return ByteRange{offsets[0], offsets[1]};
}

}  // namespace troupe::tokenizer
