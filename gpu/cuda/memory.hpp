#pragma once

#include <cstddef>
#include <memory>

namespace troupe::cuda {

/// Aligned to 256 bytes, and not cleared. Freeing it waits for all submitted work.
using Memory = std::shared_ptr<std::byte>;

// Both throw OutOfMemory, and give null for no bytes. No step may call them.
Memory allocate_device(std::size_t bytes);
Memory allocate_pinned(std::size_t bytes);

/// For weights. The driver rounds each allocation up to 2 MiB, so small ones share slabs.
class Arena {
 public:
  /// With 0, each allocation stands alone, where a checker sees its bounds.
  explicit Arena(std::size_t slab_bytes) : slab_bytes_(slab_bytes) {}

  Memory allocate(std::size_t bytes);

 private:
  std::size_t slab_bytes_;
  Memory slab_;
  std::size_t used_bytes_ = 0;
};

/// Working memory. It grows while a model loads, and is fixed by the time of the first step.
class Scratch {
 public:
  /// Returns whether it moved, which loses what it held.
  bool reserve(std::size_t bytes);

  template <class Element>
  Element* as() const {
    return reinterpret_cast<Element*>(memory_.get());
  }
  std::size_t bytes() const { return bytes_; }

 private:
  Memory memory_;
  std::size_t bytes_ = 0;
};

}  // namespace troupe::cuda
