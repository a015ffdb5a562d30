#pragma once

#include <span>
#include <vector>

#include "gpu/cuda/kernels/attention.hpp"
#include "gpu/operations.hpp"

namespace troupe::cuda {

/// How a device and its kernels want a model's attention divided.
struct AttentionGeometry {
  int group = 0;
  int prompt_rows = 0;
  int shares = 0;  // Blocks of the split kernel for each KV head.
  /// With fewer pieces than this, the prompt kernel would leave most processors idle.
  int least_prompt_pieces = 0;

  /// A share may begin with the end of a divided range, and end with the start of another.
  int slots() const { return 2 * shares; }
};

struct AttentionPlan {
  std::vector<AttentionPiece> prompts;  // The longest first.
  std::vector<AttentionPiece> split;
  std::vector<int> share_sizes;  // The shares take the pieces of `split` in order.
};

/// Runs of up to a page of tokens always go to the split kernel, in shares of equal cost. Run i has
/// its page numbers at `page_tables[i]` on the device.
AttentionPlan plan_attention(std::span<const TokenRun> runs,
                             std::span<const PageId* const> page_tables, const AttentionRule& rule,
                             const AttentionGeometry& geometry);

}  // namespace troupe::cuda
