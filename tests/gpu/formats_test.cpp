// The quantised weight formats: their values, and the vector operations on them.

#include <catch2/catch.hpp>
#include <cmath>
#include <cstring>

#include "gpu/cpu/operation_sets.hpp"
#include "gpu/model/groups.hpp"
#include "tests/gpu/support.hpp"
#include "tests/gpu/tiny_model.hpp"
#include "text/json/parse.hpp"

namespace troupe::testing {
namespace {

using Floats = std::vector<float>;

Tensor from_hex(ElementType type, int columns, const std::string& hex) {
  const auto bytes = std::make_shared<std::vector<std::byte>>();
  for (std::size_t i = 0; i < hex.size(); i += 2) {
    bytes->push_back(static_cast<std::byte>(std::stoi(hex.substr(i, 2), nullptr, 16)));
  }
  const Tensor tensor{type, 1, columns, {bytes, bytes->data()}};
  REQUIRE(tensor.row_bytes() == bytes->size());
  return tensor;
}

void with_each_kernel_set(int threads, const std::function<void(Operations&)>& body) {
  cpu::ThreadPool pool(threads);
  for (const cpu::Kernels* kernels : cpu::supported_kernels()) {
    CAPTURE(kernels->name);
    body(*cpu::make_vector_operations(*kernels, pool));
  }
}

Floats product(Operations& set, const Matrix& matrix, int tokens, std::span<const float> input,
               int rows) {
  Guarded in(tokens, input);
  Guarded out(tokens, rows);
  set.project(matrix, in.view(), out.view());
  return out.values();
}

Floats all_rows(Operations& set, const Matrix& matrix, int rows, int columns) {
  Guarded out(rows, columns);
  for (TokenId id = 0; id < rows; ++id)
    set.embed(matrix, {&id, 1}, {out.view().token(id), 1, columns});
  return out.values();
}

int output_count(const MatrixSource& source) {
  int rows = 0;
  for (const Tensor& part : source.weights) rows += part.rows;
  return source.gated ? rows / 2 : rows;
}

void check_format(const MatrixSource& source, Quant quant, const Floats& input) {
  const int tokens = static_cast<int>(input.size()) / source.weights.front().columns;
  const auto compute = [&](Operations& set) {
    return product(set, *set.load_matrix(source, quant), tokens, input, output_count(source));
  };
  const Floats expected = compute(*cpu::make_reference_operations());
  with_each_kernel_set(2,
                       [&](Operations& set) { CHECK(worst_error(compute(set), expected) < 5e-5); });
}

Tensor any_tensor(Random& random, ElementType type, int rows, int columns) {
  if (is_quantized(type)) return arbitrary_blocks(type, rows, columns, random.between(0, 1 << 30));
  return make_tensor(type, rows, random.normal(rows * columns, 0.05F));
}

ElementType any_type(Random& random) {
  return static_cast<ElementType>(random.between(0, static_cast<int>(quantized_types.back())));
}

}  // namespace

TEST_CASE("every GGUF type has the gguf package's values, in the file and once packed") {
  constexpr int columns = 512;
  const json::Value record = json::parse_file(fixture("gpu/quantized_blocks.json"));
  REQUIRE(record["types"].as_array().size() == quantized_types.size());
  for (const json::Value& recorded : record["types"].as_array()) {
    CAPTURE(recorded["name"].as_string());
    const ElementType type = element_type_from_gguf(recorded["number"].as_integer()).value();
    CHECK(element_name(type) == recorded["name"].as_string());
    const Tensor blocks = from_hex(type, columns, recorded["blocks"].as_string());
    const Floats expected =
        to_floats(from_hex(ElementType::f32, columns, recorded["floats"].as_string()));
    CHECK(same_bits(to_floats(blocks), expected));

    const Tensor two_rows{type, 2, columns / 2, blocks.data};
    CHECK(same_bits(to_floats(two_rows.slice(1, 1)), std::span(expected).last(columns / 2)));
    with_each_kernel_set(1, [&](Operations& set) {
      const auto matrix = set.load_matrix({{two_rows}}, Quant::none);
      CHECK(same_bits(all_rows(set, *matrix, 2, columns / 2), expected));
    });
  }
  CHECK_FALSE(element_type_from_gguf(10));  // Q2_K
}

TEST_CASE("products of every GGUF type match the reference") {
  Random random(11);
  for (const ElementType type : quantized_types) {
    for (const int tokens : {1, 2, 3, 4, 5, 6, 7, 13}) {
      // The longest rows are unpacked in more than one stretch.
      const int columns = tokens >= 7 ? 1280 : block_values(type) * random.between(1, 3);
      const int rows = random.between(1, 40);
      CAPTURE(element_name(type), tokens, rows, columns);
      check_format({{any_tensor(random, type, rows, columns)}}, Quant::none,
                   random.normal(tokens * columns));
    }
  }
}

TEST_CASE("the sums of every GGUF type are exact for the largest weights and inputs") {
  // Flat inputs have the largest sums, and a pair of equal ones the largest pair.
  Floats input;
  for (const float sign : {1.0F, -1.0F}) {
    for (const int period : {1, 8, 32}) {
      for (int i = 0; i < 256; ++i) input.push_back(i % period == 0 ? sign : 0);
    }
  }
  for (const ElementType type : quantized_types) {
    for (const int fill : {0x00, 0x7f, 0x80, 0xff}) {
      // Everything but the F16 numbers gets the same byte.
      Tensor tensor = arbitrary_blocks(type, 3, 256, fill);
      const auto bytes =
          std::make_shared<std::vector<std::byte>>(tensor.bytes().begin(), tensor.bytes().end());
      const int size = block_bytes(type);
      const int first = type == ElementType::q6_k                  ? 0
                        : scheme_of(type).levels == Levels::offset ? 4
                                                                   : 2;
      for (std::size_t block = 0; block < bytes->size(); block += size) {
        std::memset(&(*bytes)[block + first], fill,
                    type == ElementType::q6_k ? size - 2 : size - first);
      }
      tensor.data = {bytes, bytes->data()};
      CAPTURE(element_name(type), fill);
      check_format({{tensor}}, Quant::none, input);
      check_format({{tensor}}, Quant::none, {input.begin(), input.begin() + 256});
    }
  }
}

TEST_CASE("parts of any types fuse, gate and embed, wherever they meet") {
  const Quant quant = GENERATE(Quant::none, Quant::q8, Quant::q4);
  constexpr int columns = 256;
  Random random(12);
  for (int trial = 0; trial < 24; ++trial) {
    MatrixSource source{.gated = trial % 3 == 0};
    int rows = random.between(1, 40);
    for (int part = source.gated ? 2 : 4; part > 0; --part) {
      if (!source.gated) rows = trial % 3 == 1 ? 16 * random.between(1, 2) : random.between(1, 20);
      source.weights.push_back(any_tensor(random, any_type(random), rows, columns));
      if (trial % 2 == 0) source.biases.push_back(any_tensor(random, ElementType::f32, 1, rows));
    }
    CAPTURE(quant, trial);
    check_format(source, quant, random.normal(random.between(1, 9) * columns));
    if (source.gated) continue;
    const auto embed = [&](Operations& set) {
      return all_rows(set, *set.load_matrix(source, quant), output_count(source), columns);
    };
    const Floats expected = embed(*cpu::make_reference_operations());
    with_each_kernel_set(2,
                         [&](Operations& set) { CHECK(worst_error(embed(set), expected) == 0); });
  }
}

TEST_CASE("a quantised product has the same bits in any batch, on any threads, and in part") {
  constexpr int rows = 70;
  constexpr int columns = 1280;
  constexpr int tokens = 13;
  Random random(13);
  const Floats input = random.normal(tokens * columns);
  cpu::ThreadPool one(1);
  cpu::ThreadPool three(3);
  for (const ElementType type : quantized_types) {
    const MatrixSource source{{any_tensor(random, type, 40, columns),
                               any_tensor(random, any_type(random), rows - 40, columns)}};
    for (const cpu::Kernels* kernels : cpu::supported_kernels()) {
      CAPTURE(element_name(type), kernels->name);
      const auto first = cpu::make_vector_operations(*kernels, one);
      const Floats whole =
          product(*first, *first->load_matrix(source, Quant::none), tokens, input, rows);
      const auto set = cpu::make_vector_operations(*kernels, three);
      const auto matrix = set->load_matrix(source, Quant::none);
      for (int count = 1; count <= 6; ++count) {
        const Floats some =
            product(*set, *matrix, count, std::span(input).last(count * columns), rows);
        CHECK(same_bits(some, std::span(whole).last(count * rows)));
      }
      Guarded in(1, std::span(input).first(columns));
      Guarded out(1, rows);
      const std::uint64_t wanted[] = {1ULL << 39 | 1ULL << 40, 0};
      set->project_some(*matrix, in.view(), wanted, out.view());
      const Floats part = out.values();
      CHECK(same_bits(std::span(part).subspan(39, 2), std::span(whole).subspan(39, 2)));
      CHECK(part.back() == 0);
    }
  }
}

TEST_CASE("weights take at most 3% more memory than in their file, as foretold") {
  Random random(14);
  cpu::ThreadPool pool(1);
  const auto set = cpu::make_vector_operations(cpu::portable::kernels, pool);
  for (const Quant quant : {Quant::none, Quant::q8, Quant::q4}) {
    for (const ElementType type : quantized_types) {
      CAPTURE(quant, element_name(type));
      const Tensor tensor = any_tensor(random, type, 64, 512);
      const auto matrix = set->load_matrix({{tensor}}, quant);
      CHECK(std::ssize(matrix->memory()) == loaded_matrix_bytes(type, 64, 512, quant));
      CHECK(100 * matrix->memory().size() <= 103 * tensor.bytes().size());
    }
  }
  const auto matrix =
      set->load_matrix({{any_tensor(random, ElementType::bf16, 64, 500)}}, Quant::q4);
  CHECK(matrix->format() == "Q4_0");
  CHECK(matrix->memory().size() == 64 * 16 * 18);
  CHECK(loaded_matrix_bytes(ElementType::bf16, 64, 500, Quant::q4) == 64 * 16 * 18);
}

TEST_CASE("q4 leaves less error than scaling by the extreme value, and keeps zeros and NaN") {
  constexpr int rows = 200;
  Floats values = Random(15).normal(rows * group_values, GENERATE(1e-3F, 100.0F));
  const auto rounded = [&] {
    const auto set = cpu::make_reference_operations();
    const auto matrix =
        set->load_matrix({{make_tensor(ElementType::f32, rows, values)}}, Quant::q4);
    return all_rows(*set, *matrix, rows, group_values);
  };
  Floats result = rounded();
  double error = 0;
  double plain_error = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto group = std::span(values).subspan(i - i % group_values, group_values);
    const double step = std::ranges::max(group, {}, [](float x) { return std::abs(x); }) / -8.0;
    plain_error += std::pow(std::min(std::round(values[i] / step), 7.0) * step - values[i], 2);
    error += std::pow(result[i] - values[i], 2);
  }
  CHECK(error < 0.93 * plain_error);

  std::fill_n(values.begin(), group_values, 0.0F);
  values[group_values + 3] = NAN;
  values[2 * group_values + 3] = -INFINITY;
  result = rounded();
  CHECK(std::count(result.begin(), result.begin() + group_values, 0.0F) == group_values);
  CHECK(std::isnan(result[group_values + 3]));
  CHECK(std::isnan(result[2 * group_values + 3]));
}

TEST_CASE("the start-up check notices a fault in any one quantised type") {
  static Scheme faulty;
  faulty = scheme_of(GENERATE(from_range(quantized_types)));
  const cpu::Kernels& good = *cpu::supported_kernels().front();
  cpu::ProductKernels products = good.products;
  products.multiply_groups = [](const Scheme& scheme, const cpu::Product& request) {
    cpu::supported_kernels().front()->products.multiply_groups(scheme, request);
    if (scheme.bits == faulty.bits && scheme.levels == faulty.levels &&
        scheme.factors == faulty.factors) {
      request.out[0] += 0.01F;
    }
  };
  const cpu::Kernels bad{"faulty", products, good.attention, good.rows};
  const cpu::Kernels* const candidates[] = {&bad, &good};
  cpu::ThreadPool pool(1);
  std::vector<std::string> warnings;
  CHECK(cpu::choose_operations(candidates, Quant::none, pool, warnings)->name() == good.name);
  REQUIRE(warnings.size() == 1);
  CHECK_THAT(warnings[0], Catch::Contains("quantised matrix product"));
}

}  // namespace troupe::testing
