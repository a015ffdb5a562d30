#pragma once

#include "gpu/cuda/kernels/products.hpp"

namespace troupe::cuda {

inline constexpr int max_device_experts = 512;

/// Which experts the tokens of one pass chose, and the tasks that follow from that.
struct Routing {
  int tokens = 0;
  int experts = 0;
  int used = 0;
  bool is_renormalized = false;
  float* scores = nullptr;      // [tokens][experts]: the router's, and later their softmax.
  int* chosen = nullptr;        // The expert of each choice; a token's best comes first.
  int* choices = nullptr;       // As in ExpertWork.
  ExpertTask* tasks = nullptr;  // The last ones may be empty.
  int task_count = 0;
  int task_tokens = 0;  // At most.
};

/// Fills `chosen`, with a block for each token. For a lone token it also makes the tasks.
Kernel<Routing> choose_experts_kernel();

/// Makes the tasks, in one block.
Kernel<Routing> group_choices_kernel();

/// The grid is [tokens][width / threads].
struct MixArgs {
  Routing routing;
  const float* results = nullptr;  // Of each choice.
  Values sum;
};

Kernel<MixArgs> mix_results_kernel();

}  // namespace troupe::cuda
