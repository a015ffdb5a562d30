#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "gpu/load_backend.hpp"
#include "gpu/model/headers.hpp"

// What a model would take, worked out from its headers. Each function throws std::runtime_error
// with one line: the file, and the remedy.
namespace troupe {

struct Footprint {
  std::int64_t parameters = 0;
  std::map<ElementType, std::int64_t> stored_weights;  // How many the matrices have of each type.
  std::int64_t weight_bytes = 0;                       // Once loaded.
  std::int64_t working_bytes = 0;  // A full step's activations, and the program itself.

  std::int64_t bytes() const { return weight_bytes + working_bytes; }
};

/// Of a step with this many tokens, and logits for this many of them at once.
std::int64_t activation_bytes(const ModelConfig& config, int tokens, int outputs);

/// Also checks the type and shape of every tensor that the model uses. A step has the CPU's usual
/// tokens, unless they are given.
Footprint measure_footprint(const ModelHeaders& model, Quant quant, int step_tokens = 0);

/// Refuses options under which the model would not start in this much memory, with what would fit.
void require_fit(const ModelHeaders& model, const BackendOptions& options, std::int64_t free_bytes);

/// "269 MB", "8.5 GB".
std::string format_bytes(std::int64_t bytes);

}  // namespace troupe
