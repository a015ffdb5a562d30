#include "gpu/cpu/attention.hpp"

#include <algorithm>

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
    floats += std::int64_t{group.rows} * group.tile_count * call.partial_size();
    has_long_group |= group.tile_count > 1;
  }
  return pool_.size() > 1 && std::ssize(groups_) < groups_per_thread * pool_.size() &&
         has_long_group && floats <= max_split_floats;
}

void Attention::run_whole(const Call& call) {
  pool_.run(static_cast<int>(groups_.size()), [&](int index, int thread) {
    const Group& group = groups_[index];
    Scratch& scratch = scratch_[thread];
    scratch.partials.resize(static_cast<std::size_t>(group.rows) * call.partial_size());
    read_queries(call, group, scratch);
    for (int tile = group.first_tile; tile < group.first_tile + group.tile_count; ++tile) {
      attend_tile(call, group, tile, scratch, scratch.partials.data());
      merge_tile(call, group, tile, scratch.partials.data(), scratch);
    }
    write_results(call, group, scratch);
  });
}

/// For a few long sequences: each tile is a piece of its own, and a second pass merges them.
void Attention::run_split(const Call& call) {
  std::vector<int> first_pieces = {0};
  std::vector<int> first_floats = {0};
  for (const Group& group : groups_) {
    first_pieces.push_back(first_pieces.back() + group.tile_count);
    first_floats.push_back(first_floats.back() +
                           group.tile_count * group.rows * call.partial_size());
  }
  split_partials_.resize(first_floats.back());
  const auto partials = [&](std::ptrdiff_t index, int tile) {
    return &split_partials_[first_floats[index] + tile * groups_[index].rows * call.partial_size()];
  };

  pool_.run(first_pieces.back(), [&](int piece, int thread) {
    const auto index = std::ranges::upper_bound(first_pieces, piece) - first_pieces.begin() - 1;
    const int tile = piece - first_pieces[index];
    read_queries(call, groups_[index], scratch_[thread]);
    attend_tile(call, groups_[index], groups_[index].first_tile + tile, scratch_[thread],
                partials(index, tile));
  });
  pool_.run(static_cast<int>(groups_.size()), [&](int index, int thread) {
    for (int tile = 0; tile < groups_[index].tile_count; ++tile) {
      merge_tile(call, groups_[index], groups_[index].first_tile + tile, partials(index, tile),
                 scratch_[thread]);
    }
    write_results(call, groups_[index], scratch_[thread]);
  });
}

void Attention::read_queries(const Call& call, const Group& group, Scratch& scratch) const {
  const HeadShape& heads = call.cache.heads();
  const int width = heads.group_size() * heads.head_dim;
  const float scale = call.rule.score_scale;
  scratch.queries.resize(static_cast<std::size_t>(group.tokens.count) * width);
  for (int i = 0; i < group.tokens.count; ++i) {
    kernels_.rows.scale(call.qkv.token(group.tokens.first_token + i) + group.kv_head * width, scale,
                        width, scratch.queries.data() + i * width);
  }
}

void Attention::attend_tile(const Call& call, const Group& group, int tile, Scratch& scratch,
                            float* partials) const {
  const HeadShape& heads = call.cache.heads();
  const TokenRun& tokens = group.tokens;
  scratch.key_counts.clear();
  scratch.skip_counts.clear();
  for (int i = 0; i < tokens.count; ++i) {
    const int keys = tokens.first_position + i + 1 - tile * tile_positions;
    scratch.key_counts.resize(scratch.key_counts.size() + heads.group_size(),
                              std::min(keys, tile_positions));
    const int skipped = call.rule.first_seen(tokens.first_position + i) - tile * tile_positions;
    scratch.skip_counts.resize(scratch.key_counts.size(), std::max(skipped, 0));
  }
  const int first = first_row_in_tile(tokens, tile, heads.group_size());
  const int end = end_row_in_tile(tokens, tile, heads.group_size(), call.rule.window);
  kernels_.attention.attend_tile(
      call.cache.tile(tokens.pages, tokens.first_position + tokens.count, call.layer, group.kv_head,
                      tile),
      scratch.queries.data() + first * heads.head_dim, scratch.key_counts.data() + first,
      scratch.skip_counts.data() + first, end - first, partials + first * call.partial_size());
}

void Attention::merge_tile(const Call& call, const Group& group, int tile, const float* partials,
                           Scratch& scratch) const {
  const int size = call.partial_size();
  const int group_size = call.cache.heads().group_size();
  const int window = call.rule.window;
  const int first = first_row_in_tile(group.tokens, tile, group_size);
  const int end = end_row_in_tile(group.tokens, tile, group_size, window);
  // The rows from this one on have no total yet.
  const int fresh =
      tile == group.first_tile ? 0 : end_row_in_tile(group.tokens, tile - 1, group_size, window);
  scratch.totals.resize(static_cast<std::size_t>(group.rows) * size);
  for (int row = first; row < fresh; ++row) {
    kernels_.attention.merge(partials + row * size, call.cache.padded_dim(),
                             scratch.totals.data() + row * size);
  }
  std::copy(partials + fresh * size, partials + end * size, scratch.totals.data() + fresh * size);
}

void Attention::write_results(const Call& call, const Group& group, const Scratch& scratch) const {
  const HeadShape& heads = call.cache.heads();
  const int group_size = heads.group_size();
  for (int row = 0; row < group.rows; ++row) {
    const float* total = scratch.totals.data() + row * call.partial_size();
    const int head = group.kv_head * group_size + row % group_size;
    float* out = call.out.token(group.first_output + row / group_size) + head * heads.head_dim;
    kernels_.rows.scale(total, 1 / total[call.cache.padded_dim() + 1], heads.head_dim, out);
  }
}

}  // namespace troupe::cpu
