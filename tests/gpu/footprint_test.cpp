#include "gpu/footprint.hpp"

#include <catch2/catch.hpp>

#include "gpu/capacity.hpp"
#include "tests/gpu/support.hpp"
#include "tests/gpu/tiny_model.hpp"

namespace troupe::testing {

TEST_CASE("the footprint of each family is what loading takes") {
  const Quant quant = GENERATE(Quant::none, Quant::q8, Quant::q4);
  for (const auto& [name, recorded] : tiny_model_cases().as_object()) {
    INFO(name);
    const TinyModel model(name);
    model.save();
    const ModelHeaders headers = read_model_headers(model.folder.path(), {});
    const auto loaded = static_cast<double>(model.load({.quant = quant})->report().weight_bytes);
    // Matrices this small are mostly padding, which their parts may share.
    CHECK(measure_footprint(headers, quant).weight_bytes == Approx(loaded).epsilon(0.25));
  }
}

TEST_CASE("a model that will not fit is refused with the mildest way out") {
  using Catch::Contains;
  const TinyModel model("llama");
  model.save();
  const ModelHeaders headers = read_model_headers(model.folder.path(), {});
  const auto least = [&](Quant quant) {
    return measure_footprint(headers, quant).bytes() +
           min_pool_tokens * kv_bytes_per_token(headers.config);
  };
  const auto error = [&](std::int64_t free_bytes, const BackendOptions& options = {}) {
    return error_of([&] { require_fit(headers, options, free_bytes); });
  };
  CHECK(error(least(Quant::none)) == "no error");
  CHECK_THAT(error(least(Quant::none) - 1),
             Contains("model.safetensors: the model needs at least") && Contains("use --quant q8"));
  CHECK(error(least(Quant::q8), {.quant = Quant::q8}) == "no error");
  CHECK_THAT(error(least(Quant::q8) - 1), Contains("use --quant q4"));
  CHECK_THAT(error(least(Quant::q4) - 1), Contains("use a smaller model"));
  CHECK_THAT(error(least(Quant::none), {.kv_cache_tokens = 257}), Contains("use 256 or less"));
}

TEST_CASE("a larger step counts against the free memory") {
  const TinyModel model("llama");
  model.save();
  const ModelHeaders headers = read_model_headers(model.folder.path(), "");
  const std::int64_t free_bytes = measure_footprint(headers, Quant::none).bytes() + 1'000'000;
  CHECK_NOTHROW(require_fit(headers, {}, free_bytes));
  CHECK_THROWS(require_fit(headers, {.max_step_tokens = 16384}, free_bytes));
}

}  // namespace troupe::testing
