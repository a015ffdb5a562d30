#include <catch2/catch.hpp>

#include "gpu/capacity.hpp"
#include "gpu/sampling/sampler.hpp"
#include "tests/gpu/support.hpp"
#include "tests/gpu/tiny_model.hpp"

namespace troupe::testing {
namespace {

using Catch::Contains;

constexpr int pages_each = 32;
constexpr int sequence_count = 4;

struct Sequence {
  std::vector<TokenId> tokens;
  std::vector<float> logits_alone;  // For every position.
  std::span<const PageId> pages;
  int computed = 0;
};

std::vector<float> run_alone(cpu::CpuBackend& backend, std::span<const TokenId> tokens) {
  const std::vector<PageId> pages = Random(0).shuffled_pages(pages_each);
  const ForwardRow row{tokens, 0, pages, static_cast<int>(tokens.size())};
  backend.forward({&row, 1});
  return read_logits(backend.decoder(), 0, row.output_count);
}

/// Some of the sequences, in any order, each with a chunk of any size. Now and then one goes back,
/// as after rejected drafts, and leaves stale keys behind.
bool run_random_step(cpu::CpuBackend& backend, std::vector<Sequence>& sequences, Random& random) {
  std::vector<ForwardRow> rows;
  std::vector<const Sequence*> owners;
  bool has_work = false;
  for (const int index : random.shuffled_pages(sequence_count)) {
    Sequence& sequence = sequences[index];
    const int left = static_cast<int>(sequence.tokens.size()) - sequence.computed;
    has_work |= left > 0;
    if (left == 0 || random.between(0, 2) == 0) continue;
    const int longest = std::array{1, 1, 1, 8, 30, 200}[random.between(0, 5)];
    const int count = random.between(1, std::min(left, longest));
    rows.push_back({std::span(sequence.tokens).subspan(sequence.computed, count), sequence.computed,
                    sequence.pages, random.between(0, 4) == 0 ? 0 : random.between(1, count)});
    owners.push_back(&sequence);
    sequence.computed += random.between(0, 5) == 0 ? random.between(0, count) : count;
  }
  backend.forward(rows);

  const std::size_t vocab_size = backend.capacity().vocab_size;
  int output = 0;
  for (std::size_t i = 0; i < rows.size(); output += rows[i++].output_count) {
    const int count = rows[i].output_count;
    if (count == 0) continue;
    const std::size_t position = rows[i].first_position + rows[i].tokens.size() - count;
    CAPTURE(position, count);
    REQUIRE(same_bits(
        read_logits(backend.decoder(), output, count),
        std::span(owners[i]->logits_alone).subspan(position * vocab_size, count * vocab_size)));
  }
  return has_work;
}

void check_invariance(const TinyModel& model, Quant quant, KernelChoice kernels,
                      KvType kv_type = KvType::f16) {
  model.save();
  const auto alone =
      model.load({.quant = quant, .threads = 1, .kernels = kernels, .kv_type = kv_type});
  REQUIRE(alone->report().warnings.empty());

  for (const int threads : {1, 2, 5}) {
    CAPTURE(quant, kernels, threads);
    Random random(threads);
    const auto backend =
        model.load({.quant = quant, .threads = threads, .kernels = kernels, .kv_type = kv_type});
    const std::vector<PageId> pages = random.shuffled_pages(sequence_count * pages_each);
    std::vector<Sequence> sequences(sequence_count);
    for (int i = 0; i < sequence_count; ++i) {
      sequences[i].tokens = random.tokens(i * 130 + random.between(1, 100), 37);
      sequences[i].logits_alone = run_alone(*alone, sequences[i].tokens);
      sequences[i].pages = std::span(pages).subspan(i * pages_each, pages_each);
    }
    while (run_random_step(*backend, sequences, random)) {
    }
  }
}

}  // namespace

TEST_CASE("logits are bit-identical in any batch, chunking and pages, with any threads") {
  const char* name = GENERATE("llama", "odd sizes and biases", "defaults");  // BF16, F32, F16.
  const Quant quant = GENERATE(Quant::none, Quant::q8);
  const KernelChoice kernels = GENERATE(KernelChoice::fastest, KernelChoice::portable);
  CAPTURE(name);
  check_invariance(TinyModel(name), quant, kernels);
}

TEST_CASE("logits are as bit-identical with experts, windows and every kind of RoPE and norm") {
  const auto [name, quant, window] = GENERATE(table<const char*, Quant, int>({
      {"mixtral", Quant::q8, 140},
      {"qwen3_moe", Quant::none, 0},
      {"mistral", Quant::none, 1},
      {"mistral", Quant::none, 128},
      {"gemma3 rope_parameters", Quant::q8, 20},
      {"longrope rope_scaling", Quant::none, 300},
      {"glm4", Quant::none, 0},
      {"gpt2", Quant::q8, 0},
  }));
  CAPTURE(name, window);
  TinyModel model(name);
  if (window > 0) model.config.set("sliding_window", window);
  check_invariance(model, quant, KernelChoice::fastest);
}

TEST_CASE("logits are as bit-identical with 8-bit keys and values") {
  check_invariance(TinyModel("llama"), Quant::q8, KernelChoice::fastest, KvType::q8);
  check_invariance(TinyModel("defaults"), Quant::none, KernelChoice::portable, KvType::q8);
  TinyModel windowed("mistral");
  windowed.config.set("sliding_window", 140);
  check_invariance(windowed, Quant::none, KernelChoice::fastest, KvType::q8);
}

TEST_CASE("a row can read pages that another row of the same step writes") {
  const TinyModel model("llama");
  model.save();
  const auto backend = model.load();
  const auto tokens = std::span(model.tokens).first(40);
  const std::vector<float> alone = run_alone(*model.load(), tokens);
  const std::vector<PageId> pages = {5, 2, 9};
  const ForwardRow rows[] = {{tokens.subspan(32), 32, pages, 1}, {tokens.first(32), 0, pages, 0}};
  backend->forward(rows);
  CHECK(same_bits(read_logits(backend->decoder(), 0, 1), std::span(alone).last(37)));
}

TEST_CASE("hundreds of jobs, in any order and sharing outputs, each get their own result") {
  const TinyModel model("qwen2");
  model.save();
  const auto backend = model.load({.threads = 3});
  const std::vector<float> logits = run_alone(*backend, model.tokens);
  Random random(1);
  const LogitBias bias[] = {{3, 5}};
  std::vector<SampleJob> jobs;
  for (std::uint64_t seed = 0; seed < 500; ++seed) {
    jobs.push_back({.output = random.between(0, 149),
                    .random = {.seed = seed},
                    .bias = std::span(bias).first(seed % 2),
                    .top_logprobs = 2});
  }
  const std::vector<SampleResult> results = backend->sample(jobs);
  REQUIRE(results.size() == jobs.size());
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    std::vector<float> own(&logits[jobs[i].output * 37], &logits[jobs[i].output * 37] + 37);
    REQUIRE(results[i].value() == sample_logits(own, jobs[i]).value());
  }
  CHECK(backend->sample({}).empty());
}

TEST_CASE("jobs that allow few tokens pick as with the whole head, beside any other jobs") {
  constexpr int vocab_size = 1500;
  Random random(2);
  TinyModel model("llama");
  model.config.set("vocab_size", vocab_size);
  for (const char* name : {"model.embed_tokens.weight", "lm_head.weight"}) {
    const int width = model.tensors.at(name).tensor.columns;
    model.tensors[name] = {
        json::Array{vocab_size, width},
        make_tensor(ElementType::bf16, vocab_size, random.normal(vocab_size * width, 0.3F))};
  }
  model.save();
  const auto backend = model.load({.quant = GENERATE(Quant::none, Quant::q8), .threads = 3});
  const std::vector<float> logits = run_alone(*backend, model.tokens);

  for (const int job_count : {1, 1, 1, 2, 5, 200}) {
    std::vector masks(job_count, std::vector<std::uint64_t>(vocab_size / 64 + 1));
    std::vector<SampleJob> jobs;
    for (std::vector<std::uint64_t>& mask : masks) {
      const int allowed = std::array{1, 5, 10, 3000}[random.between(0, 3)];
      for (const TokenId id : random.tokens(allowed, vocab_size)) mask[id / 64] |= 1ULL << id % 64;
      jobs.push_back({.output = random.between(0, 149),
                      .params = {.temperature = random.between(0, 2) / 2.0, .top_p = 0.9},
                      .random = {.seed = jobs.size()},
                      .allowed = mask});
      if (random.between(0, 3) == 0) jobs.back().top_logprobs = 1;
    }
    const std::vector<SampleResult> results = backend->sample(jobs);
    for (int index = 0; index < job_count; ++index) {
      const auto first = logits.begin() + std::ptrdiff_t{jobs[index].output} * vocab_size;
      std::vector<float> own(first, first + vocab_size);
      REQUIRE(results[index].value() == sample_logits(own, jobs[index]).value());
    }
  }
}

TEST_CASE("a step outside the capacity is refused") {
  const TinyModel model("llama");
  model.save();
  const auto backend = model.load({.max_model_len = 400, .kv_cache_tokens = 500});
  const std::vector<PageId> pages = Random(1).shuffled_pages(32);
  const std::vector<TokenId> tokens(400, 1);
  const std::vector<std::int32_t> too_high = {37};
  const auto one = std::span(tokens).first(1);
  const auto error = [&](std::vector<ForwardRow> rows) {
    return error_of([&] { backend->forward(rows); });
  };
  CHECK(error({{tokens, 0, pages, 1}}) == "no error");
  CHECK_THAT(error({{tokens, 1, pages, 1}}), Contains("past the context"));
  CHECK_THAT(error({{one, 16, std::span(pages).first(1), 1}}), Contains("too few pages"));
  CHECK_THAT(error({{one, 0, too_high, 1}}), Contains("outside the pool"));
  CHECK_THAT(error({{too_high, 0, pages, 1}}), Contains("outside the vocabulary"));
  CHECK_THAT(error({{one, 0, pages, 2}}), Contains("more outputs than tokens"));
  CHECK_THAT(error(std::vector<ForwardRow>(3, {tokens, 0, pages, 1})), Contains("too many tokens"));
  const SampleJob job{.output = 1};
  CHECK_THAT(error_of([&] { backend->sample({&job, 1}); }), Contains("no such output"));
}

TEST_CASE("the report and the capacity describe what was loaded") {
  const TinyModel model("llama");
  model.save();
  const auto backend = model.load({.threads = 2, .kv_cache_tokens = 100});
  const DeviceReport report = backend->report();
  CHECK(report.device == "CPU, 2 threads");
  CHECK(report.weight_format == "BF16");
  CHECK(report.kv_bytes_per_token == 2 * 2 * 16 * 2);
  CHECK(report.weight_bytes - report.weight_bytes_per_step == 64 * 48 * 2);  // 37 rows, padded.
  CHECK(report.read_bytes_per_second > 0);
  CHECK(backend->capacity().page_count == 7);
  CHECK(backend->capacity().max_positions == 512);
  CHECK(model.load({.quant = Quant::q8})->report().weight_format == "Q8");
  CHECK(model.load({.kernels = KernelChoice::portable})->report().instruction_set != "AVX2");
  CHECK(model.load({.max_model_len = 512})->capacity().max_positions == 512);
  CHECK_THAT(error_of([&] { model.load({.max_model_len = 513}); }),
             Contains("--max-model-len 513") && Contains("512"));
  CHECK_THAT(error_of([&] { model.load({.threads = 100000}); }), Contains("--threads 100000"));
}

TEST_CASE("the default KV pool is modest, holds a context if it can, and leaves memory free") {
  constexpr std::int64_t gib = 1 << 30;
  ModelConfig config{.layer_count = 32, .max_positions = 8192, .heads = {32, 8, 128}};  // 128 KiB.
  std::vector<std::string> warnings;
  const auto tokens = [&](const BackendOptions& options, std::int64_t free_bytes) {
    return choose_capacity(config, options, free_bytes, warnings).page_count * page_tokens;
  };
  CHECK(tokens({}, 100 * gib) == 16384);
  CHECK(tokens({}, 3 * gib) == 12288);
  config.max_positions = 131072;
  CHECK(tokens({}, 100 * gib) == 131072);
  CHECK(tokens({.max_model_len = 4096}, 100 * gib) == 16384);
  CHECK(tokens({.kv_cache_tokens = 65536}, 8 * gib) == 65536);
  CHECK(warnings.empty());
  CHECK(tokens({}, 8 * gib) == 32768);
  CHECK_THAT(warnings.at(0), Contains("32768") && Contains("131072"));
  CHECK_THAT(error_of([&] { tokens({.kv_cache_tokens = 65537}, 8 * gib); }),
             Contains("--kv-cache-tokens 65537") && Contains("use 65536 or less"));
}

}  // namespace troupe::testing
