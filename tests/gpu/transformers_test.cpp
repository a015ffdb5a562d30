// The decoder is shared by all operation sets, so only these tests can catch a wiring mistake.

#include <fmt/core.h>

#include <catch2/catch.hpp>
#include <cmath>

#include "tests/gpu/support.hpp"
#include "tests/gpu/tiny_model.hpp"
#include "text/json/parse.hpp"

namespace troupe::testing {
namespace {

struct Errors {
  void add(double error) {
    sum += std::abs(error);
    worst = std::max(worst, std::abs(error));
    ++count;
  }
  double mean() const { return sum / count; }

  double sum = 0;  // Keeps a NaN, so the check of the mean fails.
  double worst = 0;
  int count = 0;
};

struct Comparison {
  Errors all;
  Errors late;  // Past position 1,000.
  double perplexity_ratio = 0;
};

/// Scores the recorded passage: at each position its next token, and transformers' likeliest one.
Comparison compare_on_real_weights(Quant quant) {
  const json::Value record = json::parse_file(fixture("gpu/smollm2_logprobs.json"));
  std::vector<TokenId> tokens;
  for (const json::Value& id : record["tokens"].as_array()) {
    tokens.push_back(static_cast<TokenId>(id.as_integer()));
  }
  const auto backend = load_backend(real_model_folder(), {.quant = quant, .kv_cache_tokens = 2048});
  REQUIRE(backend->report().warnings.empty());
  const std::vector<PageId> pages = Random(1).shuffled_pages(backend->capacity().page_count);
  const int length = static_cast<int>(tokens.size()) - 1;
  constexpr int chunk = 300;

  Comparison result;
  double loss = 0;
  for (int first = 0; first < length; first += chunk) {
    const int count = std::min(chunk, length - first);
    const ForwardRow row{std::span(tokens).subspan(first, count), first, pages, count};
    backend->forward({&row, 1});
    std::vector<SampleJob> jobs;
    for (int i = 0; i < count; ++i) {
      const auto top = record["top_tokens"].as_array()[first + i].as_integer();
      jobs.push_back({.output = i, .given = tokens[first + i + 1]});
      jobs.push_back({.output = i, .given = static_cast<TokenId>(top)});
    }
    const std::vector<SampleResult> scores = backend->sample(jobs);
    for (int job = 0; job < 2 * count; ++job) {
      const int position = first + job / 2;
      const json::Value& expected = record[job % 2 == 0 ? "next_logprobs" : "top_logprobs"];
      const double error =
          scores[job].value().logprob.value() - expected.as_array()[position].as_number();
      result.all.add(error);
      if (position > 1000) result.late.add(error);
      if (job % 2 == 0) loss -= error;
    }
  }
  result.perplexity_ratio = std::exp(loss / length);
  fmt::print(
      "{}, {} positions: logprob error mean {:.5f}, worst {:.4f}; past 1,000 mean {:.5f}, worst "
      "{:.4f}; perplexity ratio {:.4f}\n",
      backend->report().weight_format, length, result.all.mean(), result.all.worst,
      result.late.mean(), result.late.worst, result.perplexity_ratio);
  return result;
}

}  // namespace

TEST_CASE("tiny checkpoints give transformers' logits") {
  const auto kernels =
      GENERATE(KernelChoice::fastest, KernelChoice::portable, KernelChoice::reference);
  int index = 0;
  for (const auto& [name, recorded] : tiny_model_cases().as_object()) {
    const int shards = 1 + index++ % 3;
    CAPTURE(name, kernels, shards);
    const TinyModel model(name);
    model.save(shards);
    const auto backend = model.load({.kernels = kernels});
    CHECK(backend->report().warnings.empty());
    CHECK(worst_error(model.run(*backend), model.recorded_logits) < 0.01);
  }
  CHECK(index == 12);
}

TEST_CASE("real weights give transformers' logprobs", "[real]") {
  const Comparison result = compare_on_real_weights(Quant::none);
  CHECK(result.all.mean() < 0.01);
  CHECK(result.all.worst < 0.1);
  CHECK(result.late.count > 200);
  CHECK(result.late.mean() < 0.01);
}

TEST_CASE("real weights in q8 keep the perplexity within one percent", "[real]") {
  const Comparison result = compare_on_real_weights(Quant::q8);
  CHECK(result.all.mean() < 0.1);
  CHECK(std::abs(result.perplexity_ratio - 1) < 0.01);
}

}  // namespace troupe::testing
