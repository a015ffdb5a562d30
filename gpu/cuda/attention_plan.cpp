#include "gpu/cuda/attention_plan.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

namespace troupe::cuda {
namespace {

// Costs are in tiles of `split_keys` keys.
constexpr int piece_overhead = 2;  // To fill the ring, and to merge the warps' results.
constexpr int least_part_tiles = 2;
constexpr int parts_merged_per_tile = 8;

int pieces_of(const TokenRun& run, int group, int piece_rows) {
  return (run.count * group + piece_rows - 1) / piece_rows;
}

/// Too few pieces to fill the device, and so many keys that the whole step would wait for them.
bool would_lag(const TokenRun& run, const AttentionRule& rule, const AttentionGeometry& geometry) {
  constexpr int many_keys = 2048;
  return pieces_of(run, geometry.group, geometry.prompt_rows) < geometry.least_prompt_pieces &&
         run.first_position - rule.first_seen(run.first_position) > many_keys;
}

int page_start(int position) {
  return position / page_tokens * page_tokens;
}

int key_tiles(const AttentionPiece& piece) {
  return (piece.end - page_start(piece.begin) + split_keys - 1) / split_keys;
}

/// What a share may cost. One overhead is for the piece that its end cuts in two, or for a
/// remainder that is too small to use; so the shares always suffice.
std::int64_t share_quota(std::span<const AttentionPiece> pieces, int shares) {
  std::int64_t total = 0;
  int longest = 0;
  for (const AttentionPiece& piece : pieces) {
    total += key_tiles(piece) + piece_overhead;
    longest = std::max(longest, key_tiles(piece));
  }
  // One block merges all parts, so below this length, more parts cost more than they save.
  const auto balanced = static_cast<int>(std::sqrt(1.0 * longest / parts_merged_per_tile));
  return piece_overhead +
         std::max<std::int64_t>({(total + shares - 1) / shares, least_part_tiles, balanced});
}

void deal_into_shares(std::span<const AttentionPiece> pieces, int shares, AttentionPlan& plan) {
  const std::int64_t quota = share_quota(pieces, shares);
  plan.share_sizes.assign(shares, 0);
  int share = 0;
  int slots = 0;
  std::int64_t room = quota;
  for (AttentionPiece rest : pieces) {
    const std::size_t first = plan.split.size();
    for (; rest.begin < rest.end; ++rest.part) {
      if (room <= piece_overhead) {
        ++share;
        room = quota;
      }
      const auto tiles =
          static_cast<int>(std::min<std::int64_t>(key_tiles(rest), room - piece_overhead));
      room -= tiles + piece_overhead;
      ++plan.share_sizes.at(share);
      AttentionPiece& part = plan.split.emplace_back(rest);
      part.end = std::min(rest.end, page_start(rest.begin) + tiles * split_keys);
      rest.begin = part.end;
    }
    if (rest.part == 1) continue;
    for (AttentionPiece& part : std::span(plan.split).subspan(first)) {
      part.parts = rest.part;
      part.first_slot = slots;
    }
    slots += rest.part;
  }
}

}  // namespace

AttentionPlan plan_attention(std::span<const TokenRun> runs,
                             std::span<const PageId* const> page_tables, const AttentionRule& rule,
                             const AttentionGeometry& geometry) {
  const int group = geometry.group;
  const auto may_be_prompt = [&](const TokenRun& run) {
    return run.count > page_tokens && !would_lag(run, rule, geometry);
  };
  int prompt_pieces = 0;
  for (const TokenRun& run : runs) {
    if (may_be_prompt(run)) prompt_pieces += pieces_of(run, group, geometry.prompt_rows);
  }

  AttentionPlan plan;
  std::vector<AttentionPiece> undivided;
  int output = 0;
  for (std::size_t index = 0; index < runs.size(); ++index) {
    const TokenRun& run = runs[index];
    const bool is_prompt = may_be_prompt(run) && prompt_pieces >= geometry.least_prompt_pieces;
    const int piece_rows = is_prompt ? geometry.prompt_rows : split_rows;
    for (int row = 0; row < run.count * group; row += piece_rows) {
      const int rows = std::min(piece_rows, run.count * group - row);
      const int token = row / group;
      const int last_token = (row + rows - 1) / group;
      (is_prompt ? plan.prompts : undivided)
          .push_back({.pages = page_tables[index],
                      .token = run.first_token + token,
                      .output = output + token,
                      .position = run.first_position + token,
                      .member = row % group,
                      .rows = rows,
                      .begin = rule.first_seen(run.first_position + token),
                      .end = run.first_position + last_token + 1});
    }
    output += run.count;
  }
  std::ranges::sort(plan.prompts, std::greater(), key_tiles);
  deal_into_shares(undivided, geometry.shares, plan);
  return plan;
}

}  // namespace troupe::cuda
