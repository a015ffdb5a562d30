#include "text/grammar/matcher.hpp"

#include <unordered_map>

#include "text/grammar/masks/cursor.hpp"
#include "text/grammar/masks/forcing.hpp"
#include "text/grammar/masks/mask.hpp"

namespace troupe::grammar {
namespace {

/// However small the cache, one mask may take this much.
constexpr std::int64_t least_room_bytes = 16 << 20;

}  // namespace

struct MaskCache::Parts {
  Parts(std::shared_ptr<const Tokenizer> tokenizer, int vocab_size, std::size_t max_bytes)
      : vocabulary(std::move(tokenizer), vocab_size),
        max_bytes(static_cast<std::int64_t>(max_bytes)),
        lexicon(vocabulary, meter) {}

  /// Early enough that a mask seldom has to be interrupted.
  bool is_nearly_full() const { return meter.bytes > max_bytes / 8 * 7; }

  void start_afresh() {
    parsers.clear();
    lexicon = Lexicon(vocabulary, meter);
    meter.bytes = 0;
    ++generation;
  }

  Vocabulary vocabulary;
  std::int64_t max_bytes;
  Meter meter;
  Lexicon lexicon;
  std::unordered_map<const Grammar*, Parser> parsers;
  std::uint64_t generation = 1;
};

MaskCache::MaskCache(std::shared_ptr<const Tokenizer> tokenizer, int vocab_size,
                     std::size_t max_bytes)
    : parts_(std::make_unique<Parts>(std::move(tokenizer), vocab_size, max_bytes)) {}

MaskCache::~MaskCache() = default;

std::size_t MaskCache::mask_words() const {
  return parts_->vocabulary.mask_words();
}
std::size_t MaskCache::bytes() const {
  return static_cast<std::size_t>(parts_->meter.bytes);
}

/// The tokens are the truth. The cursor follows them, and is rebuilt after the cache starts afresh.
struct Matcher::Parts {
  /// Brings the cursor up to date. It can be interrupted and called again.
  void catch_up() {
    if (generation != cache->generation) {
      parser = &cache->parsers.try_emplace(grammar.get(), grammar, cache->lexicon, cache->meter)
                    .first->second;
      cursor = {.state = parser->start()};
      states.assign(1, cursor.state);
      generation = cache->generation;
    }
    while (states.size() <= tokens.size()) {
      Cursor next = cursor;
      next.read(*parser, cache->vocabulary.spelling(tokens[states.size() - 1]));
      move_to(std::move(next));
    }
  }

  void move_to(Cursor next) {
    cursor = std::move(next);
    states.push_back(cursor.state);
  }

  /// For work outside a mask. After a failure, the next mask says `too_large`.
  template <class Result, class Work>
  Result attempt(Result on_failure, Work work) {
    try {
      if (!failed) catch_up();
      if (!failed) return work();
    } catch (const Parser::TooAmbiguous&) {
      failed = true;
    }
    return on_failure;
  }

  /// Empty when the cache filled up.
  std::optional<MaskStatus> try_mask(MaskWords mask, std::int64_t budget) {
    Meter& meter = cache->meter;
    meter.work = 0;
    meter.work_limit = budget;
    meter.byte_limit = std::max(cache->max_bytes, least_room_bytes);
    std::optional<MaskStatus> status = MaskStatus::ready;
    try {
      catch_up();
      write_mask(mask, *parser, cursor.state, cache->vocabulary, meter);
      if (grammar->has_distinct_rules()) forbid_repeats(mask, cursor, *parser, cache->vocabulary);
      cache->vocabulary.allow_twins(mask);
    } catch (const Meter::OverBudget&) {
      status = MaskStatus::over_budget;
    } catch (const Meter::Full&) {
      status.reset();
    } catch (const Parser::TooAmbiguous&) {
      status = MaskStatus::too_large;
    }
    meter.work_limit = Meter::no_limit;
    meter.byte_limit = Meter::no_limit;
    return status;
  }

  MaskCache::Parts* cache;
  std::shared_ptr<const Grammar> grammar;
  std::vector<TokenId> tokens;
  std::uint64_t generation = 0;
  Parser* parser = nullptr;
  Cursor cursor;
  std::vector<ParseState> states;    // After 0, 1, 2… tokens.
  int interruptions = 0;             // Of the current mask.
  std::uint64_t interrupted_in = 0;  // Which generation.
  bool failed = false;
};

Matcher::Matcher(MaskCache& cache, std::shared_ptr<const Grammar> grammar)
    : parts_(std::make_unique<Parts>(Parts{cache.parts_.get(), std::move(grammar)})) {}

Matcher::Matcher(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

Matcher::~Matcher() = default;
Matcher::Matcher(Matcher&&) noexcept = default;
Matcher& Matcher::operator=(Matcher&&) noexcept = default;

Matcher Matcher::fork() const {
  return Matcher(std::make_unique<Parts>(*parts_));
}

MaskStatus Matcher::fill_mask(MaskWords mask, std::int64_t& budget) {
  Parts& self = *parts_;
  MaskCache::Parts& cache = *self.cache;
  if (self.failed) return MaskStatus::too_large;
  mask = mask.first(cache.vocabulary.mask_words());
  if (self.interruptions == 0 && cache.is_nearly_full()) cache.start_afresh();

  // A mask that has lost its work to a fresh start goes on without a budget, or it might starve.
  const bool lost_work = self.interruptions > 0 && self.interrupted_in != cache.generation;
  // Finding its way back to where it stopped costs a little each time.
  const std::int64_t allowance =
      budget > 0 ? std::max<std::int64_t>(budget, 256LL * self.interruptions) : 0;
  std::optional<MaskStatus> status = self.try_mask(mask, lost_work ? Meter::no_limit : allowance);
  budget -= cache.meter.work;
  if (!status) {
    cache.start_afresh();
    status = self.try_mask(mask, Meter::no_limit);
    budget -= cache.meter.work;
  }
  if (!status) cache.start_afresh();
  self.interruptions = status == MaskStatus::over_budget ? self.interruptions + 1 : 0;
  self.interrupted_in = cache.generation;
  return status.value_or(MaskStatus::too_large);
}

bool Matcher::accept(TokenId token) {
  Parts& self = *parts_;
  const std::string_view spelling = self.cache->vocabulary.spelling(token);
  return !spelling.empty() && self.attempt(true, [&] {
    Cursor next = self.cursor;
    if (!next.read(*self.parser, spelling) || !next.has_future(*self.parser)) return false;
    self.tokens.push_back(token);
    self.move_to(std::move(next));
    return true;
  });
}

void Matcher::roll_back(int tokens) {
  Parts& self = *parts_;
  if (tokens <= 0) return;
  self.tokens.resize(self.tokens.size() - std::min<std::size_t>(tokens, self.tokens.size()));
  if (self.grammar->has_distinct_rules()) {
    self.generation = 0;  // A state alone does not say what has been written.
  } else if (self.states.size() > self.tokens.size()) {
    self.states.resize(self.tokens.size() + 1);
    self.cursor.state = self.states.back();
  }
}

bool Matcher::can_end() {
  Parts& self = *parts_;
  return self.attempt(false, [&] { return self.parser->accepts(self.cursor.state); });
}

bool Matcher::must_end() {
  Parts& self = *parts_;
  return can_end() && self.parser->next_bytes(self.cursor.state).empty();
}

std::vector<TokenId> Matcher::forced_tokens(int limit) {
  Parts& self = *parts_;
  std::vector<TokenId> tokens = self.attempt(std::vector<TokenId>(), [&] {
    return find_forced_tokens(self.cursor, *self.parser, self.cache->vocabulary);
  });
  tokens.resize(std::min<std::size_t>(tokens.size(), std::max(limit, 0)));
  return tokens;
}

}  // namespace troupe::grammar
