#include "gpu/cuda/operations.hpp"
#include "tests/cuda/support.hpp"
#include "tests/gpu/subjects.hpp"

namespace troupe::testing {

// Tensor cores truncate their sums. Dequantised tiles and the experts' inner values have the 8 bits
// of BF16, and queries and attention weights the 11 of F16.
const Accuracy accuracy{.floats = 1e-4,
                        .quantized_products = 0.02,
                        .attention = 3e-3,
                        .experts = 0.02,
                        .rounds_as_reference = false};

void for_each_set(const std::function<void(Operations&)>& body) {
  cuda::Context context(test_limits);
  cuda::CudaOperations set(context);
  body(set);
}

}  // namespace troupe::testing
