#pragma once

#include "tests/cuda/check/plan.hpp"

namespace troupe::gpu_check {

/// Bytes a second, of a kernel that only reads, with the best of several grids.
double measure_bandwidth(const Plan& plan);

/// Floating-point operations a second, of a large BF16 product with FP32 sums.
double measure_matrix_rate(const Plan& plan);

}  // namespace troupe::gpu_check
