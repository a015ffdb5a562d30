#include "text/tokenizer/bpe.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <limits>
#include <queue>
#include <span>

namespace troupe::tokenizer {
namespace {

constexpr std::uint32_t none = std::numeric_limits<std::uint32_t>::max();
/// Up to this many symbols, searching for the lowest rank is quicker than keeping a heap.
constexpr std::size_t few_symbols = 48;

std::uint64_t pair_of(std::uint32_t high, std::uint32_t low) {
  return std::uint64_t{high} << 32 | low;
}

/// A symbol's neighbours, and the rule that would merge it with the next.
struct Link {
  std::uint32_t previous = none;
  std::uint32_t next = none;
  std::uint32_t rank = none;
  TokenId merged = 0;
};

}  // namespace

Merges::Merges(std::size_t capacity) : rules_(capacity), filter_(std::bit_ceil(capacity * 8)) {}

inline std::size_t Merges::filter_place(std::uint64_t pair) const {
  return (pair * 0x9E3779B97F4A7C15 >> 36) & (filter_.size() - 1);
}

void Merges::add(TokenId left, TokenId right, TokenId merged, std::uint32_t rank) {
  rules_.set(pair_of(left, right), {rank, merged});
  filter_[filter_place(pair_of(left, right))] = true;
}

inline Merges::Rule Merges::rule_for(TokenId left, TokenId right) const {
  const std::uint64_t pair = pair_of(left, right);
  const Rule* rule = filter_[filter_place(pair)] ? rules_.find(pair) : nullptr;
  return rule == nullptr ? Rule{.rank = none} : *rule;
}

void Merges::apply(std::vector<TokenId>& ids, std::size_t first) const {
  const std::span<TokenId> symbols = std::span(ids).subspan(first);
  if (symbols.size() < 2) return;
  ids.resize(first +
             (symbols.size() <= few_symbols ? apply_to_few(symbols) : apply_to_many(symbols)));
}

std::size_t Merges::apply_to_few(std::span<TokenId> symbols) const {
  std::array<Rule, few_symbols> rules;  // For each symbol and the next.
  std::size_t pairs = symbols.size() - 1;
  for (std::size_t at = 0; at < pairs; ++at) rules[at] = rule_for(symbols[at], symbols[at + 1]);
  while (pairs > 0) {
    std::uint64_t lowest = pair_of(none, 0);
    for (std::uint32_t at = 0; at < pairs; ++at) {
      lowest = std::min(lowest, pair_of(rules[at].rank, at));
    }
    if (lowest == pair_of(none, 0)) break;
    const auto best = static_cast<std::uint32_t>(lowest);
    symbols[best] = rules[best].merged;
    for (std::size_t at = best + 1; at < pairs; ++at) {
      symbols[at] = symbols[at + 1];
      rules[at - 1] = rules[at];
    }
    --pairs;
    if (best > 0) rules[best - 1] = rule_for(symbols[best - 1], symbols[best]);
    if (best < pairs) rules[best] = rule_for(symbols[best], symbols[best + 1]);
  }
  return pairs + 1;
}

std::size_t Merges::apply_to_many(std::span<TokenId> symbols) const {
  const auto count = static_cast<std::uint32_t>(symbols.size());
  std::vector<Link> links(count);
  std::vector<std::uint64_t> storage;
  storage.reserve(symbols.size() * 2);
  // Rank, then place. An entry whose link has another rank by now is stale.
  std::priority_queue queue(std::greater<>{}, std::move(storage));
  const auto find_rule = [&](std::uint32_t at) {
    Link& link = links[at];
    link.rank = none;
    if (link.next == none) return;
    const Rule rule = rule_for(symbols[at], symbols[link.next]);
    if (rule.rank == none) return;
    link.rank = rule.rank;
    link.merged = rule.merged;
    queue.push(pair_of(link.rank, at));
  };
  for (std::uint32_t at = 0; at < count; ++at) {
    links[at] = {.previous = at > 0 ? at - 1 : none, .next = at + 1 < count ? at + 1 : none};
    find_rule(at);
  }

  while (!queue.empty()) {
    const auto rank = static_cast<std::uint32_t>(queue.top() >> 32);
    const auto at = static_cast<std::uint32_t>(queue.top());
    queue.pop();
    Link& link = links[at];
    if (link.rank != rank) continue;
    symbols[at] = link.merged;
    links[link.next].rank = none;
    link.next = links[link.next].next;
    if (link.next != none) links[link.next].previous = at;
    find_rule(at);
    if (link.previous != none) find_rule(link.previous);
  }

  std::size_t kept = 0;
  for (std::uint32_t at = 0; at != none; at = links[at].next) symbols[kept++] = symbols[at];
  return kept;
}

}  // namespace troupe::tokenizer
