// Compares kernels with the scalar reference. It needs no library, so that test_instruction_sets.py
// can build it for other processors. It prints a line for each set, and exits with 1 on a fault.

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <random>
#include <string>

#include "gpu/cpu/operation_sets.hpp"
#include "gpu/model/groups.hpp"

namespace {

using namespace troupe;
using Floats = std::vector<float>;

constexpr int rows = 35;
constexpr int most_tokens = 19;  // Two whole tiles of any set, and a remainder.

Floats random_floats(int count, float peak) {
  std::minstd_rand engine(count);
  Floats values(count);
  for (float& value : values) value = std::uniform_real_distribution(-peak, peak)(engine);
  return values;
}

/// Flat tokens have the largest sums, and a pair of equal values the largest pair.
Floats make_input(int columns) {
  Floats input = random_floats(most_tokens * columns, 1);
  float* value = input.data();
  for (const float sign : {1.0F, -1.0F}) {
    for (const int period : {1, 8, 32}) {
      for (int i = 0; i < columns; ++i) *value++ = i % period == 0 ? sign : 0;
    }
  }
  return input;
}

/// The first rows have the most extreme codes and factors.
Tensor make_weights(ElementType type, int columns) {
  if (!is_quantized(type)) {
    Floats values = random_floats(rows * columns, 0.25F);
    std::fill_n(values.begin(), columns, 0.25F);
    return make_tensor(type, rows, values);
  }
  Tensor tensor = arbitrary_blocks(type, rows, columns, 7);
  const auto bytes =
      std::make_shared<std::vector<std::byte>>(tensor.bytes().begin(), tensor.bytes().end());
  const int numbers = scheme_of(type).levels == Levels::offset ? 4 : 2;
  std::byte* block = bytes->data() + (type == ElementType::q6_k ? 0 : numbers);
  for (const int fill : {0x00, 0x7f, 0x80, 0xff}) {
    for (int i = 0; i < columns / block_values(type); ++i, block += block_bytes(type)) {
      std::memset(block, fill, block_bytes(type) - numbers);
    }
  }
  tensor.data = {bytes, bytes->data()};
  return tensor;
}

Floats product(Operations& set, const Matrix& matrix, Floats input, int tokens) {
  Floats out(std::size_t{rows} * tokens);
  set.project(matrix, {input.data(), tokens, static_cast<int>(input.size()) / most_tokens},
              {out.data(), tokens, rows});
  return out;
}

Floats all_rows(Operations& set, const Matrix& matrix, int columns) {
  Floats out(std::size_t{rows} * columns);
  for (TokenId id = 0; id < rows; ++id) {
    set.embed(matrix, {&id, 1}, {out.data() + id * columns, 1, columns});
  }
  return out;
}

/// What is wrong, or null.
const char* find_fault(Operations& set, ElementType type, Quant quant) {
  // More than one stretch of unpacked groups; and where the type allows, a padded block.
  const int columns = is_quantized(type) ? 1280 : 1067;
  const MatrixSource source{{make_weights(type, columns)}};
  const Floats input = make_input(columns);
  const auto reference = cpu::make_reference_operations();
  const auto plain = reference->load_matrix(source, quant);
  const auto packed = set.load_matrix(source, quant);
  if (all_rows(set, *packed, columns) != all_rows(*reference, *plain, columns)) {
    return "the packed values differ";
  }
  const Floats whole = product(set, *packed, input, most_tokens);
  const auto is_close = [](float value, float right) {  // False for NaN.
    return std::abs(value - right) <= 1e-4F * (1 + std::abs(right));
  };
  if (!std::ranges::equal(whole, product(*reference, *plain, input, most_tokens), is_close)) {
    return "the product differs";
  }
  for (int tokens = 1; tokens <= 13; ++tokens) {
    const Floats some = product(set, *packed, input, tokens);
    if (std::memcmp(some.data(), whole.data(), some.size() * sizeof(float)) != 0) {
      return "a token's bits depend on its batch";
    }
  }
  return nullptr;
}

std::string find_faults(const cpu::Kernels& kernels) {
  cpu::ThreadPool pool(1);
  const auto set = cpu::make_vector_operations(kernels, pool);
  std::string faults;
  const auto check = [&](ElementType type, Quant quant) {
    if (const char* fault = find_fault(*set, type, quant)) {
      faults.append(" ").append(element_name(type)).append(quant == Quant::none ? "" : " rounded");
      faults.append(": ").append(fault).append(";");
    }
  };
  for (const ElementType type : float_types) check(type, Quant::none);
  for (const ElementType type : quantized_types) check(type, Quant::none);
  check(ElementType::bf16, Quant::q8);
  check(ElementType::bf16, Quant::q4);
  check(ElementType::q8_0, Quant::q8);

  // The start-up check covers attention and the other operations.
  std::vector<std::string> warnings;
  const cpu::Kernels* const candidates[] = {&kernels};
  for (const KvType type : {KvType::f16, KvType::q8}) {
    cpu::choose_operations(candidates, Quant::q8, pool, warnings, type);
  }
  for (const std::string& warning : warnings) faults.append(" ").append(warning);
  return faults;
}

}  // namespace

/// With `--names`, it only names the sets that it would check.
int main(int count, char** words) {
  const bool only_names = count > 1 && std::strcmp(words[1], "--names") == 0;
#if defined(TROUPE_VNNI_STAND_INS)
  const cpu::Kernels* const sets[] = {&cpu::avx512_vnni::kernels, &cpu::avx_vnni::kernels};
#else
  const std::vector<const cpu::Kernels*> sets = cpu::supported_kernels();
#endif
  bool failed = false;
  for (const cpu::Kernels* kernels : sets) {
    const std::string faults = only_names ? "" : find_faults(*kernels);
    std::printf("%s%s\n", kernels->name, faults.c_str());
    failed = failed || !faults.empty();
  }
  return failed ? 1 : 0;
}
