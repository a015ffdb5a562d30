#pragma once

#include <memory>
#include <vector>

#include "gpu/model/config.hpp"
#include "gpu/model/safetensors.hpp"
#include "gpu/operations.hpp"

namespace troupe {

struct LayerWeights {
  Buffer attention_norm;
  std::unique_ptr<Matrix> qkv;
  std::unique_ptr<Matrix> attention_out;
  Buffer mlp_norm;
  std::unique_ptr<Matrix> gate_up;
  std::unique_ptr<Matrix> down;
};

struct Weights {
  std::shared_ptr<Matrix> embedding;
  std::vector<LayerWeights> layers;
  Buffer final_norm;
  std::shared_ptr<Matrix> head;  // The same object as `embedding` when they are tied.

  /// Those that every step reads whole, in its order.
  std::vector<const Matrix*> step_matrices() const;
};

/// Throws std::runtime_error, naming the tensor that is missing or does not fit the config.
Weights load_weights(const Checkpoint& checkpoint, const ModelConfig& config, Quant quant,
                     Operations& operations);

}  // namespace troupe
