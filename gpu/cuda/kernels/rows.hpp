#pragma once

#include "gpu/cuda/kernel.hpp"

// The operations on each token's own values. A block takes one token.

namespace troupe::cuda {

struct NormArgs {
  const float* in;  // It may be `out`.
  const float* weight;
  const float* bias;  // With one, the mean is subtracted first.
  float epsilon;
  bool adds;  // To `out`, which is then F32.
  Values out;
};

Kernel<NormArgs> norm_kernel(int width);

/// out[i] = in[picks[i]] * factor. Without picks, each token takes its own.
struct CopyArgs {
  const float* in;
  const int* picks;
  float factor;
  int width;
  float* out;
};

Kernel<CopyArgs> copy_kernel(int width);

}  // namespace troupe::cuda
