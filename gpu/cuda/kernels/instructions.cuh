#pragma once

// The PTX instructions that the kernels use beside CUDA's built-in functions; all are in sm_80.
// This is the only file that the host emulation replaces.

#include <cuda_runtime.h>

#include <cstdint>

#if !defined(__CUDACC__)
#include <emulated_instructions.hpp>
#else

namespace troupe::cuda {

template <class Args>
const void* kernel_address(void (*kernel)(Args)) {
  return reinterpret_cast<const void*>(kernel);
}

/// The block's dynamic shared memory.
template <class Layout>
__device__ __forceinline__ Layout& shared_memory() {
  extern __shared__ __align__(128) unsigned char shared_bytes[];
  return *reinterpret_cast<Layout*>(shared_bytes);
}

// A word holds two 16-bit numbers, the first in its low half. Rounding is to nearest even.

__device__ __forceinline__ std::uint32_t pack_f16(float low, float high) {
  std::uint32_t pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

__device__ __forceinline__ std::uint32_t pack_bf16(float low, float high) {
  std::uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

__device__ __forceinline__ float widen_f16(std::uint16_t bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

/// left * right + sum in each half, rounded once.
__device__ __forceinline__ std::uint32_t fma_bf16(std::uint32_t left, std::uint32_t right,
                                                  std::uint32_t sum) {
  asm("fma.rn.bf16x2 %0, %1, %2, %0;" : "+r"(sum) : "r"(left), "r"(right));
  return sum;
}

/// value & mask | bits, as one instruction; the compiler makes two when both are constants.
__device__ __forceinline__ std::uint32_t mask_and_set(std::uint32_t value, std::uint32_t mask,
                                                      std::uint32_t bits) {
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(value) : "r"(mask), "r"(bits));
  return value;
}

/// 2^exponent in one instruction, to about two units in the last place. Subnormals become zero.
__device__ __forceinline__ float power_of_two(float exponent) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
}

// A warp's product: sum[16][8] += a[16][16] * b[16][8]. With g = lane / 4 and c = lane % 4 * 2, a
// lane holds the pairs a[g][c], a[g + 8][c], a[g][c + 8] and a[g + 8][c + 8] along the rows; the
// pairs b[c][g] and b[c + 8][g] along the columns; and sum[g][c], sum[g][c + 1], sum[g + 8][c] and
// sum[g + 8][c + 1].

__device__ __forceinline__ void mma_f16(float (&sum)[4], const std::uint32_t (&a)[4],
                                        std::uint32_t b_low, std::uint32_t b_high) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_low), "r"(b_high));
}

__device__ __forceinline__ void mma_bf16(float (&sum)[4], const std::uint32_t (&a)[4],
                                         std::uint32_t b_low, std::uint32_t b_high) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_low), "r"(b_high));
}

__device__ __forceinline__ std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

/// Four 8 x 8 matrices of 16-bit numbers from shared memory. Lane l names row l % 8 of matrix l /
/// 8, 16 aligned bytes, and gets the pair [g][c] of each matrix.
__device__ __forceinline__ void load_matrices(std::uint32_t (&out)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
               : "r"(shared_address(row))
               : "memory");
}

/// The same, but a lane gets [c][g] and [c + 1][g].
__device__ __forceinline__ void load_matrices_transposed(std::uint32_t (&out)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
               : "r"(shared_address(row))
               : "memory");
}

/// Starts to copy 16 aligned bytes to shared memory; or zeros, and then `from` is not read.
__device__ __forceinline__ void copy_async(void* to, const void* from, bool is_present = true) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
               "l"(__cvta_generic_to_global(from)), "r"(is_present ? 16 : 0)
               : "memory");
}

/// Closes a group of this thread's copies.
__device__ __forceinline__ void commit_copies() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

/// Waits for all of this thread's groups but the last few. Other threads need a barrier too.
template <int Pending>
__device__ __forceinline__ void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

/// For weights: memory that no running kernel writes, and that is read only once. Unlike __ldg,
/// it cannot be moved past a barrier, so a kernel can keep many in flight.
__device__ __forceinline__ uint4 load_streaming(const uint4* from) {
  uint4 words;
  asm volatile("ld.global.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
               : "l"(__cvta_generic_to_global(from))
               : "memory");
  return words;
}

__device__ __forceinline__ uint2 load_streaming(const uint2* from) {
  uint2 words;
  asm volatile("ld.global.L1::no_allocate.v2.u32 {%0, %1}, [%2];"
               : "=r"(words.x), "=r"(words.y)
               : "l"(__cvta_generic_to_global(from))
               : "memory");
  return words;
}

__device__ __forceinline__ std::uint32_t load_streaming(const std::uint32_t* from) {
  std::uint32_t word;
  asm volatile("ld.global.L1::no_allocate.u32 %0, [%1];"
               : "=r"(word)
               : "l"(__cvta_generic_to_global(from))
               : "memory");
  return word;
}

}  // namespace troupe::cuda

#endif
