#pragma once

#include <span>
#include <vector>

#include "gpu/backend.hpp"

// Small steps are padded to a few sizes, so that each size can replay one graph.

namespace troupe::cuda {

/// Ascending, and less than a page apart.
std::vector<int> bucket_sizes(int max_step_tokens);

struct PaddedStep {
  std::vector<ForwardRow> rows;
  std::vector<int> outputs;  // For each output of the original step, its number in this one.
};

/// A step that fits a bucket, with no row longer than a page, gains a row on `spare_page`, and all
/// of its tokens become outputs. Any other step stays as it is.
PaddedStep pad_step(std::span<const ForwardRow> rows, std::span<const int> buckets,
                    const PageId& spare_page);

}  // namespace troupe::cuda
