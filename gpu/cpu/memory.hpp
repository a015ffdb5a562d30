#pragma once

#include <cstddef>
#include <memory>

namespace troupe::cpu {

template <class Integer>
constexpr Integer divide_up(Integer value, Integer divisor) {
  return (value + divisor - 1) / divisor;
}

template <class Integer>
constexpr Integer round_up(Integer value, Integer multiple) {
  return divide_up(value, multiple) * multiple;
}

/// Zeroed memory in huge pages where the system grants them. It costs nothing until it is touched.
/// Throws std::runtime_error.
std::shared_ptr<std::byte> map_memory(std::size_t bytes);

/// Packs long-lived blocks together, so that small ones lie in huge pages too.
class Arena {
 public:
  /// Zeroed and aligned to a cache line. A block may outlive the arena.
  std::shared_ptr<std::byte> allocate(std::size_t bytes);

 private:
  std::shared_ptr<std::byte> chunk_;
  std::size_t used_ = 0;
  std::size_t size_ = 0;
};

}  // namespace troupe::cpu
