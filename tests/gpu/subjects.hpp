#pragma once

#include <functional>
#include <vector>

#include "gpu/operations.hpp"

// The operation suite checks whichever sets its program is linked to: cpu_subjects.cpp, or
// tests/cuda/cuda_subjects.cpp.

namespace troupe::testing {

/// Bounds on `worst_error` against the scalar reference.
struct Accuracy {
  double floats = 0;  // Norms, rotation, and float products of inputs that have 8 significant bits.
  double quantized_products = 0;
  double attention = 0;
  double experts = 0;
  /// Whether it rounds weights and inputs to Q8 just as the reference does. If not, the reference
  /// multiplies by the floats that the set says its weights are.
  bool rounds_as_reference = true;
};

extern const Accuracy accuracy;

void for_each_set(const std::function<void(Operations&)>& body);

void check_against_reference(double tolerance,
                             const std::function<std::vector<float>(Operations&)>& compute);

/// Loads the matrix and multiplies by it.
std::vector<float> project(Operations& set, const MatrixSource& source, Quant quant,
                           const std::vector<float>& input);

/// Checks `project`; or with `start`, `project_add` to those values. It rounds the input first.
void check_product(const MatrixSource& source, Quant quant, std::vector<float> input,
                   const std::vector<float>& start = {});

}  // namespace troupe::testing
