#include "tests/cuda/models.hpp"

#include <algorithm>
#include <cmath>

#include "tests/cuda/support.hpp"
#include "tests/gpu/support.hpp"

namespace troupe::testing {
namespace {

std::vector<float> log_softmax(std::vector<float> logits, std::size_t vocab_size) {
  for (std::size_t first = 0; first < logits.size(); first += vocab_size) {
    const auto row = std::span(logits).subspan(first, vocab_size);
    double total = 0;
    for (const double logit : row) total += std::exp(logit);
    for (float& logit : row) logit -= static_cast<float>(std::log(total));
  }
  return logits;
}

}  // namespace

std::unique_ptr<cuda::CudaBackend> load_on_gpu(const TinyModel& model, BackendOptions options) {
  options.device = DeviceChoice::cuda;
  if (options.kv_cache_tokens == 0) options.kv_cache_tokens = 1024;
  if (options.max_step_tokens == 0) options.max_step_tokens = 40;
  if (options.max_model_len == 0) options.max_model_len = model.max_model_len;
  return std::unique_ptr<cuda::CudaBackend>(
      static_cast<cuda::CudaBackend*>(load_backend(model.folder.path(), options).release()));
}

std::vector<float> all_logprobs(Backend& backend, std::span<const int> outputs) {
  std::vector<float> logprobs;
  for (const int output : outputs) {
    std::vector<SampleJob> jobs;
    for (TokenId id = 0; id < backend.capacity().vocab_size; ++id) {
      jobs.push_back({.output = output, .given = id});
    }
    for (const SampleResult& result : backend.sample(jobs)) {
      logprobs.push_back(result.value().logprob.value());
    }
  }
  return logprobs;
}

std::vector<float> reference_logprobs(const TinyModel& model, std::span<const TokenId> tokens) {
  const auto backend = model.load({.threads = 1, .kernels = KernelChoice::reference});
  const std::vector<PageId> pages = Random(0).shuffled_pages(backend->capacity().page_count);
  const ForwardRow row{tokens, 0, pages, static_cast<int>(tokens.size())};
  backend->forward({&row, 1});
  return log_softmax(read_logits(backend->decoder(), 0, row.output_count),
                     backend->capacity().vocab_size);
}

std::vector<float> recorded_logprobs(const TinyModel& model) {
  return log_softmax(model.recorded_logits, model.recorded_logits.size() / model.positions.size());
}

void round_as_on_gpu(TinyModel& model, Quant quant) {
  cuda::Context context(test_limits);
  cuda::CudaOperations set(context);
  for (auto& [name, stored] : model.tensors) {
    const bool is_table = name.ends_with("embed_tokens.weight") || name == "lm_head.weight";
    if (!is_table && !name.ends_with("_proj.weight")) continue;
    stored.tensor = as_held(set, stored.tensor, is_table ? sensitive_quant(quant) : quant);
  }
}

double logprob_tolerance(const TinyModel& model) {
  const bool has_bf16 = std::ranges::any_of(model.tensors, [](const auto& named) {
    return named.second.tensor.type == ElementType::bf16;
  });
  return has_bf16 ? bf16_tolerance : f16_tolerance;
}

}  // namespace troupe::testing
