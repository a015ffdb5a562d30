#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "gpu/cpu/cpu_backend.hpp"
#include "tests/support/files.hpp"
#include "text/json/value.hpp"

namespace troupe::testing {

/// The cases that record_tiny_models.py recorded, by name.
const json::Value& tiny_model_cases();

/// A safetensors file with this header.
std::string safetensors_bytes(std::string_view header, std::string_view data);

/// A recorded case, rebuilt. Change it as needed, then `save` and `load`.
struct TinyModel {
  struct Stored {
    json::Value shape;
    Tensor tensor;
  };

  explicit TinyModel(std::string_view name);

  /// With more than one shard, they are shard-0.safetensors and so on.
  void save(int shards = 1) const;
  std::unique_ptr<cpu::CpuBackend> load(BackendOptions options = {}) const;

  /// Runs the case's tokens; the result corresponds to `recorded_logits`.
  std::vector<float> run(cpu::CpuBackend& backend) const;

  json::Value config;
  std::map<std::string, Stored> tensors;
  int max_model_len = 0;
  std::vector<TokenId> tokens;
  std::vector<int> positions;
  std::vector<float> recorded_logits;
  TempFolder folder;
};

}  // namespace troupe::testing
