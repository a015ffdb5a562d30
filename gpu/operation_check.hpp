#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "gpu/operations.hpp"

// The start-up check: some kernels will first run on a user's processor or card.

namespace troupe {

/// The defaults leave a remainder for every tile, block and vector.
struct Trial {
  Quant quant = Quant::none;
  int tokens = 7;  // At most 131.
  HeadShape heads{.query_heads = 3, .kv_heads = 1, .head_dim = 18};
  KvType kv_type = KvType::f16;
};

struct TrialResult {
  std::string_view operation;
  std::vector<float> values;
};

/// A value may differ from the right one by the sum of these.
struct Tolerance {
  float of_value = 0;    // Times 1 plus its size.
  float of_largest = 0;  // Times the size of its result's largest value.
};

/// Runs every operation on small, fixed inputs.
std::vector<TrialResult> run_trial(Operations& operations, const Trial& trial);

/// The first operation whose results differ. NaN always does.
std::optional<std::string_view> find_mismatch(const std::vector<TrialResult>& actual,
                                              const std::vector<TrialResult>& expected,
                                              Tolerance tolerance);

}  // namespace troupe
