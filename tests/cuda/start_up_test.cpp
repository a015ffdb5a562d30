// How the back end meets machines that only the emulation can stage.

#include <catch2/catch.hpp>
#include <regex>

#include "tests/cuda/emulation/control.hpp"
#include "tests/cuda/models.hpp"
#include "tests/gpu/support.hpp"

namespace troupe::testing {
namespace {

using Catch::Contains;
using emulation::ScopedSettings;
using emulation::Settings;

constexpr std::int64_t mib = 1 << 20;

std::unique_ptr<Backend> load_tiny(const TinyModel& model, BackendOptions options) {
  options.max_step_tokens = 16;
  return load_backend(model.folder.path(), options);
}

TEST_CASE("auto takes the CPU and says why, where cuda is an error") {
  const auto [settings, reason] = GENERATE(table<Settings, const char*>({
      {{.driver_version = 0}, "no NVIDIA driver"},
      {{.driver_version = 11080}, "the NVIDIA driver is for CUDA 11.8"},
      {{.has_gpu = false}, "shows no GPU"},
      {{.has_library = false}, "libcublasLt"},
      {{.architecture = 75}, "is sm_75"},
      {{.fault_at_launch = 9}, "start-up check"},
      {{.corrupts_results = true}, "start-up check"},
  }));
  CAPTURE(reason);
  const TinyModel model("llama");
  model.save();
  const ScopedSettings scope(settings);
  const DeviceReport report = load_tiny(model, {.kv_cache_tokens = 256})->report();
  CHECK_THAT(report.device, Catch::StartsWith("CPU"));
  CHECK_THAT(report.why_no_gpu, Contains(reason));
  emulation::reset(settings);
  CHECK_THAT(error_of([&] { load_tiny(model, {.device = DeviceChoice::cuda}); }),
             Contains("--device cuda") && Contains(reason));
}

TEST_CASE("auto takes a GPU that passes, and cpu never touches it") {
  const TinyModel model("llama");
  model.save();
  const ScopedSettings scope({.architecture = 90});
  CHECK(load_tiny(model, {.device = DeviceChoice::cpu})->report().why_no_gpu.empty());
  CHECK(emulation::counts().allocations == 0);
  const DeviceReport report = load_tiny(model, {.kv_cache_tokens = 256})->report();
  CHECK(report.instruction_set == "CUDA sm_90");
  CHECK(report.weight_format == "BF16");
  CHECK(report.why_no_gpu.empty());
  CHECK(emulation::counts().device_bytes == 0);
  CHECK_THAT(error_of([&] { load_tiny(model, {.kv_type = KvType::q8}); }),
             Contains("--kv-type q8") && Contains("--device cpu"));
}

TEST_CASE("the KV pool fills the share of the card that was given, or what is free") {
  const auto [share, foreign_bytes, expected_bytes] =
      GENERATE(table<double, std::int64_t, std::int64_t>(
          {{0.15, 0, 150 * mib}, {0.18, 300 * mib, 180 * mib}, {0.9, 700 * mib, 172 * mib}}));
  const TinyModel model("llama");
  model.save();
  const ScopedSettings scope({.total_bytes = 1000 * mib, .foreign_bytes = foreign_bytes});
  const auto backend = load_tiny(model, {.gpu_memory_utilization = share});
  CHECK(emulation::counts().device_bytes <= expected_bytes);
  CHECK(emulation::counts().device_bytes > expected_bytes - mib);
}

TEST_CASE("too little memory is an error with both sizes and a remedy that works") {
  const TinyModel model("llama");
  model.save();
  const auto error = [&](const BackendOptions& options) {
    return error_of([&] { load_tiny(model, options); });
  };
  const auto number_after = [](const std::string& flag, const std::string& message) {
    std::smatch match;
    REQUIRE(std::regex_search(message, match, std::regex(flag + " to ([0-9.]+)")));
    return std::stod(match[1]);
  };
  const ScopedSettings scope({.total_bytes = 2000 * mib});
  const std::string low = error({.gpu_memory_utilization = 0.01});
  CHECK_THAT(low, Contains("needs at least") && Contains("2.1 GB of 2.1 GB is free"));
  CHECK(error({.gpu_memory_utilization = number_after("utilization", low)}) == "no error");

  const std::string large = error({.kv_cache_tokens = 50'000'000, .gpu_memory_utilization = 0.5});
  const auto tokens = static_cast<int>(number_after("--kv-cache-tokens", large));
  CHECK(error({.kv_cache_tokens = tokens, .gpu_memory_utilization = 0.5}) == "no error");

  emulation::reset({.total_bytes = 2000 * mib, .foreign_bytes = 1990 * mib});
  CHECK_THAT(error({}), Contains("10 MB of 2.1 GB is free") && Contains("stop other programs"));
}

TEST_CASE("a step allocates nothing, waits for no stream, and brings back only its results") {
  const TinyModel model(GENERATE("llama", "qwen3_moe"));
  model.save();
  const auto backend = load_on_gpu(model, {.quant = GENERATE(Quant::none, Quant::q4)});
  const std::vector<PageId> pages = {4, 2, 7};
  const std::span tokens = model.tokens;
  const ScopedSettings scope;
  const ForwardRow prompt{tokens.first(40), 0, pages, 1};
  backend->forward({&prompt, 1});
  backend->start_sampling(std::array{SampleJob{}});
  const ForwardRow next{tokens.first(1), 40, pages, 1, 0};
  backend->forward({&next, 1});
  CHECK(emulation::counts().kernel_launches == 0);  // The emulation runs only what is waited for.

  CHECK(backend->finish_sampling().at(0));
  CHECK(emulation::counts().graph_launches == 0);
  CHECK(backend->sample(std::array{SampleJob{}}).at(0));
  const emulation::Counts counts = emulation::counts();
  CHECK(counts.graph_launches == 1);
  CHECK(counts.allocations == 0);
  CHECK(counts.synchronisations == 0);
  CHECK(counts.bytes_to_host < 2 * 37);
}

TEST_CASE("a device fault in a step is an error that names it") {
  const TinyModel model("llama");
  model.save();
  const ScopedSettings scope;
  const auto backend = load_on_gpu(model);
  emulation::reset({.fault_at_launch = 3});
  const std::vector<PageId> pages = {0};
  const ForwardRow row{std::span(model.tokens).first(3), 0, pages, 1};
  backend->forward({&row, 1});
  CHECK_THAT(error_of([&] { backend->sample(std::array{SampleJob{}}); }),
             Contains("the GPU failed") && Contains("cudaError") && Contains("--device cpu"));
}

}  // namespace
}  // namespace troupe::testing
