#include "gpu/cpu/attention.hpp"

#include <algorithm>
#include <limits>
#include <numbers>

#include "gpu/cpu/memory.hpp"

namespace troupe::cpu {
namespace {

constexpr int groups_per_thread = 4;
constexpr std::int64_t max_split_floats = 1 << 22;

/// The rows before this one are of tokens that precede the tile.
int first_row_in_tile(const TokenRun& tokens, int tile, int group_size) {
  return std::max(0, tile * tile_positions - tokens.first_position) * group_size;
}

/// The rows from this one on are of tokens whose windows begin after the tile.
int end_row_in_tile(const TokenRun& tokens, int tile, int group_size, int window) {
  if (window == 0) return tokens.count * group_size;
  const int end_position = (tile + 1) * tile_positions + window - 1;
  return std::min(tokens.count, end_position - tokens.first_position) * group_size;
}

}  // namespace

void Attention::run(Activations qkv, std::span<const TokenRun> runs, const PagedCache& cache,
                    int layer, const AttentionRule& rule, Activations out) {
  const Call call{qkv, cache, layer, rule, out};
  make_groups(runs, call);
  for (Scratch& scratch : scratch_) scratch.query_group = scratch.next_piece = -1;
  if (is_worth_splitting(call)) {
    run_split(call);
  } else {
    run_whole(call);
  }
}

void Attention::make_groups(std::span<const TokenRun> runs, const Call& call) {
  const HeadShape& heads = call.cache.heads();
  const int group_tokens = std::max(1, attention_rows / heads.group_size());
  groups_.clear();
  int output = 0;
  for (const TokenRun& run : runs) {
    for (int head = 0; head < heads.kv_heads; ++head) {
      for (int first = 0; first < run.count; first += group_tokens) {
        const int count = std::min(group_tokens, run.count - first);
        const int position = run.first_position + first;
        const int first_tile = call.rule.first_seen(position) / tile_positions;
        groups_.push_back({.tokens = {run.first_token + first, count, position, run.pages},
                           .kv_head = head,
                           .first_output = output + first,
                           .rows = count * heads.group_size(),
                           .first_tile = first_tile,
                           .tile_count = divide_up(position + count, tile_positions) - first_tile});
      }
    }
    output += run.count;
  }
}

bool Attention::is_worth_splitting(const Call& call) const {
  std::int64_t floats = 0;
  bool has_long_group = false;
  for (const Group& group : groups_) {
    floats += std::int64_t{group.rows} * group.tile_count * call.total_size();
    has_long_group |= group.tile_count > 1;
  }
  return pool_.size() > 1 && std::ssize(groups_) < groups_per_thread * pool_.size() &&
         has_long_group && floats <= max_split_floats;
}

void Attention::run_whole(const Call& call) {
  pool_.run(static_cast<int>(groups_.size()), [&](int index, int thread) {
    const Group& group = groups_[index];
    Scratch& scratch = scratch_[thread];
    float* totals =
        scratch.totals.reserve(static_cast<std::size_t>(group.rows) * call.total_size());
    clear_totals(call, group.rows, totals);
    for (int tile = group.first_tile; tile < group.end_tile(); ++tile) {
      attend_tile(call, index, tile, scratch, totals);
    }
    write_results(call, group, totals);
  });
}

/// For a few long sequences: each tile is a piece of its own. Results are slow to pass between
/// cores, so the thread that begins a group merges its tiles for as long as it gets the next one.
/// The other tiles keep their own totals, for a second pass.
void Attention::run_split(const Call& call) {
  const int size = call.total_size();
  first_pieces_.assign(1, 0);
  first_floats_.assign(1, 0);
  for (const Group& group : groups_) {
    first_pieces_.push_back(first_pieces_.back() + group.tile_count);
    first_floats_.push_back(first_floats_.back() + group.tile_count * group.rows * size);
  }
  progress_.resize(groups_.size());
  float* const all_totals = split_totals_.reserve(first_floats_.back());
  const auto totals_of = [&](int index, int tile) {
    const Group& group = groups_[index];
    return all_totals + first_floats_[index] + (tile - group.first_tile) * group.rows * size;
  };

  pool_.run(first_pieces_.back(), [&](int piece, int thread) {
    const auto after = std::ranges::upper_bound(first_pieces_, piece);
    const auto index = static_cast<int>(after - first_pieces_.begin() - 1);
    const Group& group = groups_[index];
    const int tile = group.first_tile + piece - first_pieces_[index];
    Scratch& scratch = scratch_[thread];
    const bool continues = tile != group.first_tile && piece == scratch.next_piece;
    float* totals = totals_of(index, continues ? group.first_tile : tile);
    if (!continues) clear_totals(call, group.rows, totals);
    attend_tile(call, index, tile, scratch, totals);
    if (!continues && tile != group.first_tile) return;
    scratch.next_piece = piece + 1;
    progress_[index].next_tile = tile + 1;
    if (tile + 1 == group.end_tile()) write_results(call, group, totals);
  });

  unfinished_.clear();
  for (int index = 0; index < std::ssize(groups_); ++index) {
    if (progress_[index].next_tile < groups_[index].end_tile()) unfinished_.push_back(index);
  }
  if (unfinished_.empty()) return;
  pool_.run(static_cast<int>(unfinished_.size()), [&](int piece, int) {
    const int index = unfinished_[piece];
    const Group& group = groups_[index];
    const int group_size = call.cache.heads().group_size();
    float* totals = totals_of(index, group.first_tile);
    for (int tile = progress_[index].next_tile; tile < group.end_tile(); ++tile) {
      const int first = first_row_in_tile(group.tokens, tile, group_size);
      const int end = end_row_in_tile(group.tokens, tile, group_size, call.rule.window);
      kernels_.attention.merge(totals_of(index, tile) + first * size, end - first,
                               call.cache.padded_dim(), totals + first * size);
    }
    write_results(call, group, totals);
  });
}

float* Attention::Totals::reserve(std::size_t floats) {
  constexpr std::size_t line_floats = 16;
  memory_.resize(std::max(memory_.size(), floats + line_floats));
  const std::size_t start = reinterpret_cast<std::uintptr_t>(memory_.data()) / sizeof(float);
  return memory_.data() + (round_up(start, line_floats) - start);
}

void Attention::clear_totals(const Call& call, int rows, float* totals) {
  std::fill_n(totals, rows * call.total_size(), 0.0F);
  for (int row = 0; row < rows; ++row) {
    totals[row * call.total_size() + call.cache.padded_dim()] =
        -std::numeric_limits<float>::infinity();
  }
}

void Attention::read_queries(const Call& call, int index, Scratch& scratch) const {
  const Group& group = groups_[index];
  const HeadShape& heads = call.cache.heads();
  const int width = heads.group_size() * heads.head_dim;
  const float scale = call.rule.score_scale * std::numbers::log2e_v<float>;
  scratch.query_group = index;
  scratch.queries.resize(static_cast<std::size_t>(group.tokens.count) * width);
  scratch.key_counts.resize(group.rows);
  scratch.skip_counts.resize(group.rows);
  for (int i = 0; i < group.tokens.count; ++i) {
    kernels_.rows.scale(call.qkv.token(group.tokens.first_token + i) + group.kv_head * width, scale,
                        width, scratch.queries.data() + i * width);
  }
}

void Attention::attend_tile(const Call& call, int index, int tile, Scratch& scratch,
                            float* totals) const {
  if (scratch.query_group != index) read_queries(call, index, scratch);
  const Group& group = groups_[index];
  const HeadShape& heads = call.cache.heads();
  const int group_size = heads.group_size();
  const TokenRun& tokens = group.tokens;
  for (int i = 0; i < tokens.count; ++i) {
    const int keys = tokens.first_position + i + 1 - tile * tile_positions;
    const int skipped = call.rule.first_seen(tokens.first_position + i) - tile * tile_positions;
    std::fill_n(&scratch.key_counts[i * group_size], group_size, std::min(keys, tile_positions));
    std::fill_n(&scratch.skip_counts[i * group_size], group_size, std::max(skipped, 0));
  }
  const bool is_last = tile + 1 == group.end_tile();
  const Group& next = is_last && index + 1 < std::ssize(groups_) ? groups_[index + 1] : group;
  const KvTile blocks =
      call.cache.tile(call.layer, {tokens, group.kv_head, tile},
                      {next.tokens, next.kv_head, is_last ? next.first_tile : tile + 1});
  const int first = first_row_in_tile(tokens, tile, group_size);
  const int end = end_row_in_tile(tokens, tile, group_size, call.rule.window);
  kernels_.attention.attend_tile(
      blocks, scratch.queries.data() + first * heads.head_dim, scratch.key_counts.data() + first,
      scratch.skip_counts.data() + first, end - first, totals + first * call.total_size());
}

void Attention::write_results(const Call& call, const Group& group, const float* totals) const {
  const HeadShape& heads = call.cache.heads();
  const int group_size = heads.group_size();
  for (int row = 0; row < group.rows; ++row) {
    const float* total = totals + row * call.total_size();
    const int head = group.kv_head * group_size + row % group_size;
    float* out = call.out.token(group.first_output + row / group_size) + head * heads.head_dim;
    kernels_.rows.scale(total, 1 / total[call.cache.padded_dim() + 1], heads.head_dim, out);
  }
}

}  // namespace troupe::cpu
