#pragma once

#include <memory>
#include <span>
#include <vector>

#include "gpu/cuda/cuda_backend.hpp"
#include "tests/gpu/tiny_model.hpp"

namespace troupe::testing {

/// Loads the model's folder on the GPU. Steps and the pool are small unless the options say.
std::unique_ptr<cuda::CudaBackend> load_on_gpu(const TinyModel& model, BackendOptions options = {});

/// Each token's logprob at each of these outputs of the last step, output by output.
std::vector<float> all_logprobs(Backend& backend, std::span<const int> outputs);

/// The same for every position of a sequence, from the CPU's scalar reference.
std::vector<float> reference_logprobs(const TinyModel& model, std::span<const TokenId> tokens,
                                      Quant quant = Quant::none);

/// The same for the positions that transformers' logits were recorded at.
std::vector<float> recorded_logprobs(const TinyModel& model);

/// The bound on `worst_error` of those. A product rounds its input as it has its weights: BF16 has
/// 8 bits, and F16 11, as do keys and queries.
double logprob_tolerance(const TinyModel& model);

}  // namespace troupe::testing
