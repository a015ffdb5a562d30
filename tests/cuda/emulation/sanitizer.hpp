#pragma once

#include <cstddef>

// The emulation itself is never instrumented, so it looks for AddressSanitizer when it runs.
extern "C" {
[[gnu::weak]] void __asan_poison_memory_region(const volatile void*, std::size_t);
[[gnu::weak]] void __asan_unpoison_memory_region(const volatile void*, std::size_t);
[[gnu::weak]] int __asan_address_is_poisoned(const volatile void*);
[[gnu::weak]] void __sanitizer_start_switch_fiber(void**, const void*, std::size_t);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void*, const void**, std::size_t*);
}

namespace troupe::emulation {

inline bool is_sanitized() {
  return __asan_poison_memory_region != nullptr;
}

inline void forbid(const void* begin, std::size_t bytes) {
  if (is_sanitized()) __asan_poison_memory_region(begin, bytes);
}

inline void permit(const void* begin, std::size_t bytes) {
  if (is_sanitized()) __asan_unpoison_memory_region(begin, bytes);
}

}  // namespace troupe::emulation
