#include "gpu/model/family.hpp"

namespace troupe {

std::span<const Family> families() {
  static constexpr Family table[] = {
      {.model_type = "llama",
       .default_max_positions = 2048,
       .qkv_bias = {"attention_bias"},
       .attention_out_bias = {"attention_bias"},
       .mlp_bias = {"mlp_bias"}},
      {.model_type = "qwen2",
       .default_max_positions = 32768,
       .qkv_bias = {.otherwise = true},
       .sliding_window = {"use_sliding_window"}},
  };
  return table;
}

}  // namespace troupe
