#include <fmt/core.h>

#include "gpu/cpu/operation_sets.hpp"
#include "gpu/operation_check.hpp"

namespace troupe::cpu {

std::unique_ptr<Operations> choose_operations(std::span<const Kernels* const> candidates,
                                              Quant quant, ThreadPool& pool,
                                              std::vector<std::string>& warnings, KvType kv_type) {
  Trial trial{.quant = quant, .kv_type = kv_type};
  trial.tokens = 15;  // Enough for every set to unpack weights, and to fill a tile.
  const auto expected = run_trial(*make_reference_operations(), trial);
  for (const Kernels* kernels : candidates) {
    const auto actual = run_trial(*make_vector_operations(*kernels, pool), trial);
    const auto mismatch = find_mismatch(actual, expected, {.of_value = 2e-4F});
    if (!mismatch) return make_vector_operations(*kernels, pool);
    warnings.push_back(fmt::format(
        "the {} kernels failed their start-up check ({}), so slower ones are used; please report "
        "this, with the processor's name",
        kernels->name, *mismatch));
  }
  return make_reference_operations();
}

}  // namespace troupe::cpu
