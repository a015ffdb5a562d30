#include "gpu/cpu/memory.hpp"

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <stdexcept>

namespace troupe::cpu {
namespace {

constexpr std::size_t huge_page_bytes = std::size_t{2} << 20;
constexpr std::size_t chunk_bytes = std::size_t{128} << 20;
constexpr std::size_t cache_line_bytes = 64;

}  // namespace

std::shared_ptr<std::byte> map_memory(std::size_t bytes) {
  const std::size_t length = round_up(bytes, huge_page_bytes) + huge_page_bytes;
  void* start = mmap(nullptr, length, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) {
    throw std::runtime_error(fmt::format(
        "cannot reserve {} MiB of memory; use --quant q8, a smaller KV cache or a smaller model",
        length >> 20));
  }
#ifdef MADV_HUGEPAGE
  madvise(start, length, MADV_HUGEPAGE);
#endif
  const auto address = reinterpret_cast<std::uintptr_t>(start);
  return {static_cast<std::byte*>(start) + (round_up(address, huge_page_bytes) - address),
          [=](std::byte*) { munmap(start, length); }};
}

std::shared_ptr<std::byte> Arena::allocate(std::size_t bytes) {
  bytes = round_up(bytes, cache_line_bytes);
  if (used_ + bytes > size_) {
    chunk_ = map_memory(std::max(bytes, chunk_bytes));
    size_ = std::max(bytes, chunk_bytes);
    used_ = 0;
  }
  used_ += bytes;
  return {chunk_, chunk_.get() + used_ - bytes};
}

}  // namespace troupe::cpu
