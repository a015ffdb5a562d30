#include "tests/cuda/check/speed.hpp"

#include <algorithm>
#include <numeric>
#include <random>
#include <stdexcept>

#include "gpu/operations.hpp"

namespace troupe::gpu_check {
namespace {

/// Enough for the back end to have captured its graph.
constexpr int warm_up_steps = 4;

int pages_for(int tokens) {
  return (tokens + page_tokens - 1) / page_tokens;
}

int decoded_length(const Plan& plan) {
  return plan.context_tokens + warm_up_steps + plan.decode_steps;
}

std::vector<PageId> first_pages(int count) {
  std::vector<PageId> pages(count);
  std::iota(pages.begin(), pages.end(), 0);
  return pages;
}

/// Queues each step before it waits for the one before.
class Driver {
 public:
  explicit Driver(Backend& backend) : backend_(backend), capacity_(backend.capacity()) {
    if (capacity_.steps_in_flight < 2) throw std::logic_error("the back end cannot queue steps");
  }

  void step(std::span<const ForwardRow> rows) {
    std::vector<SampleJob> jobs;
    for (const ForwardRow& row : rows) {
      if (row.output_count == 0) continue;
      jobs.push_back({.output = static_cast<int>(jobs.size()), .params = {.temperature = 0}});
    }
    backend_.forward(rows);
    finish();
    backend_.start_sampling(jobs);
    is_busy_ = true;
  }

  void read_prompt(int length, std::span<const PageId> pages) {
    for (int first = 0; first < length; first += capacity_.max_step_tokens) {
      std::vector<TokenId> tokens(std::min(capacity_.max_step_tokens, length - first));
      for (TokenId& token : tokens) token = static_cast<TokenId>(random_() % capacity_.vocab_size);
      const ForwardRow row{tokens, first, pages, first + std::ssize(tokens) == length ? 1 : 0};
      step({&row, 1});
    }
  }

  void finish() {
    if (!std::exchange(is_busy_, false)) return;
    for (const SampleResult& result : backend_.finish_sampling()) {
      if (!result) throw std::runtime_error("the logits held NaN or infinity");
    }
  }

 private:
  Backend& backend_;
  Capacity capacity_;
  std::mt19937 random_;
  bool is_busy_ = false;
};

/// The last layer gives only keys and values, except for the one token that has an output.
double prefill_operations(const ModelShape& shape, double tokens) {
  const double width = shape.width;
  const double qkv = width * (width + 2 * shape.kv_width());
  const double rest = width * (width + 3 * shape.mlp_width);
  const double attention = width * (tokens + 1);  // Scores and sums over half of the prompt.
  return 2 * (tokens * (shape.layers * qkv + (shape.layers - 1) * (rest + attention)) + rest +
              width * shape.vocabulary);
}

}  // namespace

int cache_tokens(const Plan& plan) {
  return page_tokens * std::max(plan.large_batch * pages_for(decoded_length(plan)),
                                pages_for(plan.prompt_tokens));
}

Speed measure_decode(Backend& backend, const Plan& plan, int batch) {
  const std::size_t row_pages = pages_for(decoded_length(plan));
  const std::vector<PageId> pages = first_pages(static_cast<int>(batch * row_pages));
  const TokenId first_token = 0;
  Driver driver(backend);
  std::vector<ForwardRow> rows;
  for (int i = 0; i < batch; ++i) {
    rows.push_back({.tokens = {&first_token, 1},
                    .first_position = plan.context_tokens,
                    .pages = std::span(pages).subspan(i * row_pages, row_pages),
                    .output_count = 1});
    driver.read_prompt(plan.context_tokens, rows.back().pages);
  }
  const auto decode = [&](int steps) {
    for (int step = 0; step < steps; ++step) {
      driver.step(rows);
      for (int i = 0; i < batch; ++i) {
        ++rows[i].first_position;
        rows[i].picked_by = i;
      }
    }
    driver.finish();
    for (ForwardRow& row : rows) row.picked_by.reset();
  };
  decode(warm_up_steps);
  const Stopwatch stopwatch;
  decode(plan.decode_steps);
  const double steps_per_second = plan.decode_steps / stopwatch.seconds();

  const DeviceReport report = backend.report();
  const double mean_context = decoded_length(plan) - (plan.decode_steps - 1) / 2.0;
  const double step_bytes = static_cast<double>(report.weight_bytes_per_step) +
                            batch * mean_context * static_cast<double>(report.kv_bytes_per_token);
  return {steps_per_second * batch, steps_per_second * step_bytes};
}

Speed measure_prefill(Backend& backend, const Plan& plan) {
  const std::vector<PageId> pages = first_pages(pages_for(plan.prompt_tokens));
  Driver driver(backend);
  driver.read_prompt(plan.prompt_tokens, pages);
  driver.finish();
  const Stopwatch stopwatch;
  int prompts = 0;
  do {
    driver.read_prompt(plan.prompt_tokens, pages);
    ++prompts;
  } while (stopwatch.seconds() < plan.min_seconds);
  driver.finish();
  const double prompts_per_second = prompts / stopwatch.seconds();
  return {prompts_per_second * plan.prompt_tokens,
          prompts_per_second * prefill_operations(plan.measured, plan.prompt_tokens)};
}

}  // namespace troupe::gpu_check
