// The decoder is shared by all operation sets, so only these tests can catch a wiring mistake.

#include <fmt/core.h>

#include <catch2/catch.hpp>
#include <cmath>
#include <cstdlib>

#include "tests/gpu/support.hpp"
#include "tests/gpu/tiny_gguf.hpp"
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
Comparison compare_on_real_weights(const std::filesystem::path& model,
                                   const std::filesystem::path& recording, Quant quant) {
  const json::Value record = json::parse_file(recording);
  std::vector<TokenId> tokens;
  for (const json::Value& id : record["tokens"].as_array()) {
    tokens.push_back(static_cast<TokenId>(id.as_integer()));
  }
  const auto backend = load_backend(model, {.quant = quant, .kv_cache_tokens = 2048});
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

Comparison compare_on_real_weights(Quant quant) {
  return compare_on_real_weights(real_model_folder(), fixture("gpu/smollm2_logprobs.json"), quant);
}

std::filesystem::path path_in_variable(const char* name) {
  const char* path = std::getenv(name);
  if (path == nullptr) throw std::runtime_error(std::string(name) + " is not set");
  return path;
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
  for (const Family& family : families()) {
    CAPTURE(family.model_type);
    CHECK(std::ranges::any_of(tiny_model_cases().as_object(), [&](const json::Member& recorded) {
      return recorded.second["config"]["model_type"] == family.model_type;
    }));
  }
}

TEST_CASE("the GGUF forms of tiny checkpoints give transformers' logits") {
  std::vector<const Family*> seen;
  for (const auto& [name, recorded] : tiny_model_cases().as_object()) {
    if (recorded["gguf"].is_null()) continue;
    CAPTURE(name);
    const TinyGguf gguf(name);
    CHECK(worst_error(gguf.source.run(*gguf.load()), gguf.source.recorded_logits) < 0.01);
    const Checkpoint checkpoint(gguf.save());
    seen.push_back(config_from_gguf(checkpoint.metadata(), checkpoint).family);
  }
  for (const Family& family : families()) {
    CAPTURE(family.model_type);
    CHECK((std::ranges::count(seen, &family) == 0) == family.gguf_architecture.empty());
  }
}

TEST_CASE("the recorded logits tell each setting from a near miss") {
  const auto [name, key, value] = GENERATE(table<const char*, const char*, json::Value>({
      {"mistral", "sliding_window", 21},
      {"gemma3", "sliding_window", 19},
      {"gemma3", "rope_scaling", nullptr},
      {"gemma3", "rope_local_base_freq", 110},
      {"gemma3 rope_parameters", "query_pre_attn_scalar", 36},
      {"qwen3_moe", "norm_topk_prob", false},
      {"smollm3", "no_rope_layer_interval", 5},
      {"chatglm with rope_ratio", "rope_ratio", 400},
      {"longrope rope_scaling", "original_max_position_embeddings", 512},
      {"gpt2", "activation_function", "silu"},
  }));
  CAPTURE(name, key);
  TinyModel model(name);
  model.config.set(key, value);
  model.save();
  CHECK(worst_error(model.run(*model.load()), model.recorded_logits) > 0.02);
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

TEST_CASE("real GPT-2 weights give transformers' logprobs", "[real]") {
  const Comparison result = compare_on_real_weights(
      path_in_variable("TROUPE_TEST_GPT2"), fixture("gpu/distilgpt2_logprobs.json"), Quant::none);
  CHECK(result.all.count == 2 * 1024);
  CHECK(result.all.mean() < 0.01);
  CHECK(result.all.worst < 0.1);
}

TEST_CASE("any model gives the logprobs that record_logprobs.py recorded", "[.][any-model]") {
  const Comparison result = compare_on_real_weights(
      path_in_variable("TROUPE_TEST_MODEL"), path_in_variable("TROUPE_TEST_LOGPROBS"), Quant::none);
  CHECK(result.all.mean() < 0.01);
}

}  // namespace troupe::testing
