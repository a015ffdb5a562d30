#include "text/tokenizer/bpe.hpp"

#include <functional>
#include <limits>
#include <queue>
#include <span>

namespace troupe::tokenizer {
namespace {

constexpr std::uint32_t none = std::numeric_limits<std::uint32_t>::max();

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

void Merges::add(TokenId left, TokenId right, TokenId merged) {
  rules_.set(pair_of(left, right), {next_rank_++, merged});
}

void Merges::apply(std::vector<TokenId>& ids, std::size_t first) const {
  const std::span<TokenId> symbols = std::span(ids).subspan(first);
  const auto count = static_cast<std::uint32_t>(symbols.size());
  if (count < 2) return;

  std::vector<Link> links(count);
  std::vector<std::uint64_t> storage;
  storage.reserve(symbols.size() * 2);
  // Rank, then place. An entry whose link has another rank by now is stale.
  std::priority_queue queue(std::greater<>{}, std::move(storage));
  const auto find_rule = [&](std::uint32_t at) {
    Link& link = links[at];
    link.rank = none;
    if (link.next == none) return;
    const Rule* rule = rules_.find(pair_of(symbols[at], symbols[link.next]));
    if (rule == nullptr) return;
    link.rank = rule->rank;
    link.merged = rule->merged;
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
  ids.resize(first + kept);
}

}  // namespace troupe::tokenizer
