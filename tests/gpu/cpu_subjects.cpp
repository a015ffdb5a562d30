#include <catch2/catch.hpp>

#include "gpu/cpu/operation_sets.hpp"
#include "tests/gpu/subjects.hpp"

namespace troupe::testing {

const Accuracy accuracy{
    .floats = 2e-5, .quantized_products = 2e-5, .attention = 2e-5, .experts = 2e-5};

/// Every vector operation set that this processor can run.
void for_each_set(const std::function<void(Operations&)>& body) {
  cpu::ThreadPool pool(3);
  for (const cpu::Kernels* kernels : cpu::supported_kernels()) {
    CAPTURE(kernels->name);
    body(*cpu::make_vector_operations(*kernels, pool));
  }
}

}  // namespace troupe::testing
