#pragma once

#include <algorithm>

#include "gpu/cpu/memory.hpp"
#include "gpu/operations.hpp"

namespace troupe::cpu {

/// What the operation sets whose buffers are ordinary memory have in common.
class HostOperations : public Operations {
 public:
  Buffer allocate(std::size_t floats) final {
    return std::reinterpret_pointer_cast<float>(arena_.allocate(floats * sizeof(float)));
  }

  Buffer load_vector(const Tensor& tensor) final {
    Buffer buffer = allocate(tensor.columns);
    std::ranges::copy(to_floats(tensor), buffer.get());
    return buffer;
  }

  void write(std::span<const std::byte> from, void* to) final {
    std::ranges::copy(from, static_cast<std::byte*>(to));
  }

  void read(const void* from, std::span<std::byte> to) final {
    std::copy_n(static_cast<const std::byte*>(from), to.size(), to.data());
  }

  void gather(Activations in, std::span<const int> picks, Activations out) final {
    for (int i = 0; i < out.tokens; ++i) std::copy_n(in.token(picks[i]), in.width, out.token(i));
  }

 protected:
  Arena& arena() { return arena_; }

 private:
  Arena arena_;
};

}  // namespace troupe::cpu
