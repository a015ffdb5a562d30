#include "tests/gpu/subjects.hpp"

#include <algorithm>
#include <catch2/catch.hpp>

#include "gpu/cpu/operation_sets.hpp"
#include "tests/gpu/support.hpp"

namespace troupe::testing {
namespace {

int token_count(const MatrixSource& source, const std::vector<float>& input) {
  return static_cast<int>(input.size()) / source.weights.front().columns;
}

}  // namespace

void check_against_reference(double tolerance,
                             const std::function<std::vector<float>(Operations&)>& compute) {
  const std::vector<float> expected = compute(*cpu::make_reference_operations());
  for_each_set([&](Operations& set) { CHECK(worst_error(compute(set), expected) < tolerance); });
}

std::vector<float> project(Operations& set, const MatrixSource& source, Quant quant,
                           const std::vector<float>& input) {
  int rows = 0;
  for (const Tensor& part : source.weights) rows += part.rows;
  const int tokens = token_count(source, input);
  Guarded in(set, tokens, input);
  Guarded out(set, tokens, source.gated ? rows / 2 : rows);
  set.project(*set.load_matrix(source, quant), in.view(), out.view());
  return out.values();
}

void check_product(const MatrixSource& source, Quant quant, std::vector<float> input,
                   const std::vector<float>& start) {
  input = with_8_bits(input);
  const auto compute = [&](Operations& set, const MatrixSource& weights, Quant rounding) {
    if (start.empty()) return project(set, weights, rounding, input);
    Guarded in(set, token_count(source, input), input);
    Guarded sum(set, token_count(source, input), start);
    set.project_add(*set.load_matrix(weights, rounding), in.view(), sum.view());
    return sum.values();
  };
  const bool is_float =
      quant == Quant::none && std::ranges::none_of(source.weights, is_quantized, &Tensor::type);
  const double tolerance = is_float ? accuracy.floats : accuracy.quantized_products;
  if (is_float || accuracy.rounds_as_reference) {
    return check_against_reference(tolerance,
                                   [&](Operations& set) { return compute(set, source, quant); });
  }
  for_each_set([&](Operations& set) {
    MatrixSource held = source;
    for (Tensor& part : held.weights) part = as_held(set, part, quant);
    const std::vector<float> expected =
        compute(*cpu::make_reference_operations(), held, Quant::none);
    CHECK(worst_error(compute(set, source, quant), expected) < tolerance);
  });
}

}  // namespace troupe::testing
