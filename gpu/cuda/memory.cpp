#include "gpu/cuda/memory.hpp"

#include <cuda_runtime_api.h>

#include "gpu/cuda/device.hpp"

namespace troupe::cuda {

Memory allocate_device(std::size_t bytes) {
  if (bytes == 0) return nullptr;
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes), "allocating");
  return {static_cast<std::byte*>(memory), [](std::byte* owned) {
            cudaDeviceSynchronize();  // cudaFree need not.
            cudaFree(owned);
          }};
}

Memory allocate_pinned(std::size_t bytes) {
  if (bytes == 0) return nullptr;
  void* memory = nullptr;
  check(cudaMallocHost(&memory, bytes), "pinning host memory");
  return {static_cast<std::byte*>(memory), [](std::byte* owned) {
            cudaDeviceSynchronize();
            cudaFreeHost(owned);
          }};
}

Memory Arena::allocate(std::size_t bytes) {
  constexpr std::size_t alignment = 256;
  if (bytes == 0 || bytes > slab_bytes_ / 16) return allocate_device(bytes);
  if (!slab_ || used_bytes_ + bytes > slab_bytes_) {
    slab_ = allocate_device(slab_bytes_);
    used_bytes_ = 0;
  }
  Memory piece(slab_, slab_.get() + used_bytes_);
  used_bytes_ += (bytes + alignment - 1) / alignment * alignment;
  return piece;
}

bool Scratch::reserve(std::size_t bytes) {
  if (bytes <= bytes_) return false;
  memory_.reset();
  bytes_ = 0;
  memory_ = allocate_device(bytes);
  bytes_ = bytes;
  return true;
}

}  // namespace troupe::cuda
