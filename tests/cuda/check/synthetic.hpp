#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "gpu/model/headers.hpp"

namespace troupe::gpu_check {

/// Of a Llama.
struct ModelShape {
  int layers = 0;
  int width = 0;
  int mlp_width = 0;
  int query_heads = 0;
  int kv_heads = 0;
  int vocabulary = 0;

  int kv_width() const { return width / query_heads * kv_heads; }
};

/// Seeded values, near a bell curve with this deviation, in BF16, Q8_0 or Q4_0.
std::string random_values(ElementType type, std::int64_t count, float deviation, unsigned seed);

/// A GGUF file in BF16, with a tokenizer.
void write_model(const ModelShape& shape, const std::filesystem::path& path);

/// A model whose matrices all lie in one file in `folder`, little larger than the largest of them.
/// A device still holds each one apart, and so reads as much as for a real model.
ModelHeaders overlapping_model(const ModelShape& shape, ElementType type,
                               const std::filesystem::path& folder);

}  // namespace troupe::gpu_check
