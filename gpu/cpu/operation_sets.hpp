#pragma once

#include <memory>
#include <string>
#include <vector>

#include "gpu/cpu/instruction_sets.hpp"
#include "gpu/cpu/thread_pool.hpp"
#include "gpu/operations.hpp"

namespace troupe::cpu {

/// Plain scalar code on one thread, with sums in double precision: it defines the operations.
std::unique_ptr<Operations> make_reference_operations();

/// `kernels` and `pool` outlive the result.
std::unique_ptr<Operations> make_vector_operations(const Kernels& kernels, ThreadPool& pool);

/// The first of `candidates` to agree with the reference on a tiny input, or else the reference.
/// Adds a warning for each that does not.
std::unique_ptr<Operations> choose_operations(std::span<const Kernels* const> candidates,
                                              Quant quant, ThreadPool& pool,
                                              std::vector<std::string>& warnings,
                                              KvType kv_type = KvType::f16);

}  // namespace troupe::cpu
