#include "actors/scheduler/drafter.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>

namespace troupe {
namespace {

constexpr std::array<std::size_t, 4> gram_sizes{1, 2, 4, 8};
constexpr std::size_t slots_per_token = 2 * gram_sizes.size();
constexpr int longest_compared = 32;

// A match this long is a copy, and one that ends may be an edit of at most `longest_edit` tokens.
constexpr int copy_length = 8;
constexpr int resumed_copy_length = 3;
constexpr int longest_edit = 8;

constexpr double prior_weight = 4;
constexpr float own_memory = 64;
constexpr float overall_memory = 512;

// Matches are told apart by these lengths, and by whether they are resumed.
constexpr std::array<int, HitRates::kinds / 2> kind_lengths{0, 1, 2, 3, 4, 6, 8, 16, 32};
constexpr std::array<double, HitRates::kinds> first_rates{
    0,   0.15, 0.3,  0.4, 0.5, 0.6,  0.75, 0.85, 0.92,  // Looked up.
    0.4, 0.65, 0.75, 0.8, 0.8, 0.85, 0.85, 0.88, 0.92};

int kind_of(const Drafter::Match& match, int ahead) {
  const auto longer = std::ranges::upper_bound(kind_lengths, match.length + ahead);
  const int kind = static_cast<int>(longer - kind_lengths.begin()) - 1;
  return match.resumed ? kind + HitRates::kinds / 2 : kind;
}

/// How many tokens before `source` equal the last ones.
int agreement(std::span<const TokenId> tokens, int source) {
  const int most = std::min(source, longest_compared);
  int length = 0;
  while (length < most && tokens[source - 1 - length] == tokens[tokens.size() - 1 - length]) {
    ++length;
  }
  return length;
}

}  // namespace

void HitRates::record(int kind, bool hit, float memory) {
  const float kept = 1 - 1 / memory;
  hits_[kind] = hits_[kind] * kept + (hit ? 1.0F : 0.0F);
  tries_[kind] = tries_[kind] * kept + 1;
}

double HitRates::estimate(int kind, double prior) const {
  return (hits_[kind] + prior_weight * prior) / (tries_[kind] + prior_weight);
}

void Drafter::read(std::span<const TokenId> tokens, int prompt_size, HitRates& overall) {
  if (table_.size() < slots_per_token * tokens.size()) {
    const std::size_t coming = std::max<std::size_t>(tokens.size(), prompt_size);
    table_.assign(std::bit_ceil(slots_per_token * coming), 0);
    for (std::size_t size = 1; size <= read_; ++size) index(tokens.first(size));
  }
  const std::size_t end = std::min(tokens.size(), read_ + most_tokens_per_read);
  is_behind_ = end < tokens.size();
  while (read_ < end) {
    const std::span<const TokenId> so_far = tokens.first(++read_);
    if (std::ssize(so_far) >= prompt_size) {
      follow(found_, so_far, overall);
      follow(resumed_, so_far, overall);
      if (found_.length < longest_compared) look_up(so_far);
      if (resumed_.source == 0 && read_ <= resume_until_) resume(so_far);
    }
    index(so_far);
  }
}

void Drafter::follow(Match& match, std::span<const TokenId> tokens, HitRates& overall) {
  if (match.source == 0) return;
  const bool hit = tokens[match.source] == tokens.back();
  own_.record(kind_of(match, 0), hit, own_memory);
  overall.record(kind_of(match, 0), hit, overall_memory);
  if (hit) {
    ++match.source;
    ++match.length;
    return;
  }
  if (match.length >= (match.resumed ? resumed_copy_length : copy_length)) {
    left_at_ = match.source;
    resume_until_ = tokens.size() + longest_edit;
  }
  match = {};
}

// A slot may hold another n-gram's position, so each is compared.
void Drafter::look_up(std::span<const TokenId> tokens) {
  for (const std::size_t size : gram_sizes) {
    if (size > tokens.size()) return;
    const int source = slot(tokens.last(size));
    const int length = agreement(tokens, source);
    if (length > found_.length) found_ = {source, length};
  }
}

// If the last token lies just ahead of where the copy stopped, the edit is over. If not, the guess
// is that it replaced one token and ends here.
void Drafter::resume(std::span<const TokenId> tokens) {
  const auto first = tokens.begin() + left_at_;
  const auto last = first + std::min<std::ptrdiff_t>(longest_edit, tokens.end() - 1 - first);
  const auto place = std::find(first, last, tokens.back());
  resumed_ = place == last ? Match{left_at_ + 1, 0, true}
                           : Match{static_cast<int>(place - tokens.begin()) + 1, 1, true};
}

void Drafter::index(std::span<const TokenId> tokens) {
  for (const std::size_t size : gram_sizes) {
    if (size <= tokens.size()) slot(tokens.last(size)) = static_cast<int>(tokens.size());
  }
}

int& Drafter::slot(std::span<const TokenId> gram) {
  std::uint64_t hash = gram.size();
  for (const TokenId token : gram) {
    hash = (std::rotl(hash, 29) ^ static_cast<std::uint32_t>(token)) * 0x9E3779B97F4A7C15;
  }
  return table_[hash >> 32 & (table_.size() - 1)];
}

Drafter::Match Drafter::best_match(const HitRates& overall) const {
  if (is_behind_) return {};
  if (resumed_.source == 0) return found_;
  const auto promise = [&](const Match& match) {
    return chance(match, 0, overall) * (1 + chance(match, 1, overall));
  };
  return promise(found_) > promise(resumed_) ? found_ : resumed_;
}

double Drafter::chance(const Match& match, int ahead, const HitRates& overall) const {
  if (match.source == 0) return 0;
  const int kind = kind_of(match, ahead);
  return own_.estimate(kind, overall.estimate(kind, first_rates[kind]));
}

// A match that runs into the end goes on with its own guesses: the text repeats.
TokenId Drafter::guess(const Match& match, int ahead, std::span<const TokenId> tokens) {
  return tokens[match.source + ahead % (tokens.size() - match.source)];
}

}  // namespace troupe
