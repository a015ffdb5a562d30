#include "cli/grammar/check.hpp"

#include <chrono>
#include <cstdio>
#include <limits>

#include "cli/grammar/outcome.hpp"
#include "text/grammar/compile.hpp"
#include "text/grammar/matcher.hpp"
#include "text/utf8.hpp"

namespace troupe::cli {
namespace {

constexpr std::size_t check_cache_bytes = 64 << 20;

class Stopwatch {
 public:
  double elapsed_us() const {
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start_)
        .count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// Tokens that spell exactly `text`, if the vocabulary can. A tokenizer may normalize text or drop
/// bytes, and the verdict would then be about another instance.
std::optional<std::vector<TokenId>> spell(const Tokenizer& tokenizer, const std::string& text) {
  if (utf8::sanitize(text) != text) return std::nullopt;
  const ByteRange all{0, text.size()};
  std::vector<TokenId> tokens = tokenizer.encode(
      text, {.add_special_tokens = false, .client_ranges = {&all, 1}, .is_continuation = true});
  std::string spelt;
  for (const TokenId token : tokens) spelt += tokenizer.bytes(token);
  if (spelt == text) return tokens;

  tokens.clear();
  for (const char byte : text) {
    const std::optional<TokenId> token = tokenizer.find({&byte, 1});
    if (!token) return std::nullopt;
    tokens.push_back(*token);
  }
  return tokens;
}

class Checker {
 public:
  Checker(const std::shared_ptr<const Tokenizer>& tokenizer, const grammar::JsonOptions& options)
      : tokenizer_(*tokenizer),
        options_(options),
        cache_(tokenizer, tokenizer->size(), check_cache_bytes),
        mask_(cache_.mask_words()) {}

  CheckOutcome check(const SchemaCase& entry) {
    CheckOutcome outcome{.error = entry.error};
    if (!outcome.error) {
      const grammar::Constraint constraint{.schema = entry.schema, .json = options_};
      const Stopwatch watch;
      try {
        try_instances(grammar::compile(constraint), watch, entry.instances, outcome);
      } catch (const grammar::Refusal& refusal) {
        outcome = {.error = refusal.what(), .compile_us = watch.elapsed_us()};
      }
    }
    outcome.accepted.resize(entry.instances.size());
    return outcome;
  }

 private:
  void try_instances(const std::shared_ptr<const grammar::Grammar>& compiled,
                     const Stopwatch& since_compile, const std::vector<Instance>& instances,
                     CheckOutcome& outcome) {
    grammar::Matcher first(cache_, compiled);
    const double first_mask_us = next_mask(first);
    outcome.compile_us = since_compile.elapsed_us();
    for (const Instance& instance : instances) {
      const std::optional<std::vector<TokenId>> tokens = spell(tokenizer_, instance.text);
      grammar::Matcher matcher(cache_, compiled);
      outcome.accepted.push_back(tokens && feed(matcher, *tokens, outcome));
    }
    // The first instance found this mask in the cache, which would hide what it cost.
    if (!outcome.mask_us.empty()) outcome.mask_us.front() = first_mask_us;
  }

  bool feed(grammar::Matcher& matcher, const std::vector<TokenId>& tokens, CheckOutcome& outcome) {
    for (const TokenId token : tokens) {
      outcome.mask_us.push_back(next_mask(matcher));
      if ((mask_[token / 64] >> (token % 64) & 1) == 0) return false;
      const Stopwatch watch;
      const bool taken = matcher.accept(token);
      outcome.accept_us.push_back(watch.elapsed_us());
      if (!taken) throw grammar::Refusal("a token that its mask allowed was refused: a bug");
    }
    outcome.mask_us.push_back(next_mask(matcher));
    return can_end_;
  }

  /// Returns the microseconds that it took. The end of sequence is part of a mask.
  double next_mask(grammar::Matcher& matcher) {
    const Stopwatch watch;
    grammar::MaskStatus status = grammar::MaskStatus::over_budget;
    while (status == grammar::MaskStatus::over_budget) {
      std::int64_t budget = std::numeric_limits<std::int32_t>::max();
      status = matcher.fill_mask(mask_, budget);
    }
    if (status == grammar::MaskStatus::too_large) {
      throw grammar::Refusal("one of its masks needs more memory than the mask cache has");
    }
    can_end_ = matcher.can_end();
    return watch.elapsed_us();
  }

  const Tokenizer& tokenizer_;
  grammar::JsonOptions options_;
  grammar::MaskCache cache_;
  std::vector<std::uint64_t> mask_;
  bool can_end_ = false;
};

}  // namespace

void check_cases(const std::shared_ptr<const Tokenizer>& tokenizer, std::string_view cases,
                 const grammar::JsonOptions& options) {
  Checker checker(tokenizer, options);
  CheckSummary summary;
  for_each_case(cases, [&](const SchemaCase& entry) {
    const CheckOutcome outcome = checker.check(entry);
    summary.add(entry, outcome);
    if (std::fputs(outcome_line(entry, outcome).c_str(), stdout) == EOF ||
        std::fflush(stdout) == EOF) {
      throw std::runtime_error("cannot write to standard output");
    }
  });
  std::fputs(summary.text().c_str(), stderr);
}

}  // namespace troupe::cli
