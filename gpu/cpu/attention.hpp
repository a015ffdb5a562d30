#pragma once

#include <vector>

#include "gpu/cpu/paged_cache.hpp"
#include "gpu/cpu/thread_pool.hpp"

namespace troupe::cpu {

/// Spreads attention over the threads. Every query merges the same tiles in the same order, however
/// the work is divided.
class Attention {
 public:
  Attention(const Kernels& kernels, ThreadPool& pool)
      : kernels_(kernels), pool_(pool), scratch_(pool.size()) {}

  /// As `Operations::attend`.
  void run(Activations qkv, std::span<const TokenRun> runs, const PagedCache& cache, int layer,
           const AttentionRule& rule, Activations out);

 private:
  /// A few tokens' queries that share a KV head. Its rows are ordered by token, then by head.
  struct Group {
    TokenRun tokens;
    int kv_head = 0;
    int first_output = 0;
    int rows = 0;
    int first_tile = 0;  // Those before it are outside every row's window.
    int tile_count = 0;

    int end_tile() const { return first_tile + tile_count; }
  };

  /// Rows of `total_size` floats that begin on a cache line.
  class Totals {
   public:
    float* reserve(std::size_t floats);

   private:
    std::vector<float> memory_;
  };

  struct alignas(128) Scratch {
    int query_group = -1;  // Whose queries it holds.
    int next_piece = -1;   // The one that it could merge straight into a group's total.
    std::vector<float> queries;
    std::vector<int> key_counts;
    std::vector<int> skip_counts;
    Totals totals;
  };

  struct alignas(128) Progress {
    int next_tile = 0;  // The first that a group's total lacks.
  };

  struct Call {
    Activations qkv;
    const PagedCache& cache;
    int layer;
    AttentionRule rule;
    Activations out;

    int total_size() const { return cache.padded_dim() + total_extra; }
  };

  void make_groups(std::span<const TokenRun> runs, const Call& call);
  bool is_worth_splitting(const Call& call) const;
  void run_whole(const Call& call);
  void run_split(const Call& call);

  static void clear_totals(const Call& call, int rows, float* totals);
  void read_queries(const Call& call, int index, Scratch& scratch) const;
  void attend_tile(const Call& call, int index, int tile, Scratch& scratch, float* totals) const;
  void write_results(const Call& call, const Group& group, const float* totals) const;

  const Kernels& kernels_;
  ThreadPool& pool_;
  std::vector<Scratch> scratch_;
  std::vector<Group> groups_;
  Totals split_totals_;
  std::vector<int> first_pieces_;
  std::vector<int> first_floats_;
  std::vector<Progress> progress_;
  std::vector<int> unfinished_;
};

}  // namespace troupe::cpu
