#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "tests/gpu/tiny_model.hpp"

namespace troupe::testing {

/// What llama.cpp's converter makes of a recorded case, rebuilt. Change it as needed, then `load`.
struct TinyGguf {
  struct Stored {
    json::Array shape;  // Outermost first.
    std::vector<float> values;
  };

  explicit TinyGguf(std::string_view name);

  /// Writes the file, and returns its path.
  std::filesystem::path save() const;
  std::unique_ptr<cpu::CpuBackend> load(BackendOptions options = {}) const;

  TinyModel source;
  json::Value metadata;
  std::map<std::string, Stored> tensors;
};

}  // namespace troupe::testing
