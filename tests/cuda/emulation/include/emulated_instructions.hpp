#pragma once

// What gpu/cuda/kernels/instructions.cuh declares, for the host.

#include <cuda_runtime.h>

#include <cstdint>

namespace troupe::emulation {

struct KernelCode {
  void (*entry)();
  void (*call)(void (*entry)(), const void* args);
  std::size_t args_bytes;
  const char* description;
};

const void* register_kernel(const KernelCode& code);
void* shared_base();
void wait_for_groups(int pending);

}  // namespace troupe::emulation

namespace troupe::cuda {

template <class Args>
const void* kernel_address(void (*kernel)(Args)) {
  static_assert(std::is_trivially_copyable_v<Args> && alignof(Args) <= alignof(std::max_align_t));
  const auto call = [](void (*entry)(), const void* args) {
    reinterpret_cast<void (*)(Args)>(entry)(*static_cast<const Args*>(args));
  };
  return emulation::register_kernel(
      {reinterpret_cast<void (*)()>(kernel), call, sizeof(Args), __PRETTY_FUNCTION__});
}

template <class Layout>
Layout& shared_memory() {
  return *static_cast<Layout*>(emulation::shared_base());
}

std::uint32_t pack_f16(float low, float high);
std::uint32_t pack_bf16(float low, float high);
float widen_f16(std::uint16_t bits);
std::uint32_t fma_bf16(std::uint32_t left, std::uint32_t right, std::uint32_t sum);

inline float power_of_two(float exponent) {
  return exponent < -126 ? 0 : exp2f(exponent);
}

inline std::uint32_t mask_and_set(std::uint32_t value, std::uint32_t mask, std::uint32_t bits) {
  return (value & mask) | bits;
}

void mma_f16(float (&sum)[4], const std::uint32_t (&a)[4], std::uint32_t b_low,
             std::uint32_t b_high, TROUPE_SITE);
void mma_bf16(float (&sum)[4], const std::uint32_t (&a)[4], std::uint32_t b_low,
              std::uint32_t b_high, TROUPE_SITE);
void load_matrices(std::uint32_t (&out)[4], const void* row, TROUPE_SITE);
void load_matrices_transposed(std::uint32_t (&out)[4], const void* row, TROUPE_SITE);

void copy_async(void* to, const void* from, bool is_present = true);
void commit_copies();

template <int Pending>
void wait_for_copies() {
  emulation::wait_for_groups(Pending);
}

template <class Words>
Words load_streaming(const Words* from) {
  emulation::require_global(from, sizeof *from, "load_streaming");
  return *from;
}

}  // namespace troupe::cuda
