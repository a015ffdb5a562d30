#include "gpu/cuda/buckets.hpp"

#include <algorithm>
#include <array>

#include "gpu/operations.hpp"

namespace troupe::cuda {
namespace {

// Beyond this, the device takes longer over a step than the host does to launch it.
constexpr int largest_bucket = 256;
constexpr std::array<TokenId, page_tokens> padding_tokens{};

}  // namespace

std::vector<int> bucket_sizes(int max_step_tokens) {
  std::vector<int> sizes;
  for (int size = 1; size <= std::min(largest_bucket, max_step_tokens);) {
    sizes.push_back(size);
    size += std::min(size, size < 2 * page_tokens ? page_tokens / 2 : page_tokens);
  }
  return sizes;
}

PaddedStep pad_step(std::span<const ForwardRow> rows, std::span<const int> buckets,
                    const PageId& spare_page) {
  int tokens = 0;
  bool rows_are_short = true;
  for (const ForwardRow& row : rows) {
    tokens += static_cast<int>(row.tokens.size());
    rows_are_short &= row.tokens.size() <= page_tokens;
  }
  const auto bucket = std::ranges::lower_bound(buckets, tokens);
  const bool pads = tokens > 0 && rows_are_short && bucket != buckets.end();

  PaddedStep step{.rows = {rows.begin(), rows.end()}};
  int end = 0;
  for (ForwardRow& row : step.rows) {
    const int wanted = row.output_count;
    if (pads) row.output_count = static_cast<int>(row.tokens.size());
    end += row.output_count;
    for (int output = end - wanted; output < end; ++output) step.outputs.push_back(output);
  }
  if (pads && *bucket > tokens) {
    const int count = *bucket - tokens;
    step.rows.push_back({std::span(padding_tokens).first(count), 0, {&spare_page, 1}, count});
  }
  return step;
}

}  // namespace troupe::cuda
