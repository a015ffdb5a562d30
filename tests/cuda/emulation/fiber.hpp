#pragma once

#include <cstddef>

#include "tests/cuda/emulation/sanitizer.hpp"

#if defined(__x86_64__) && !defined(TROUPE_PORTABLE_FIBERS)
#define TROUPE_X86_FIBERS
extern "C" void troupe_switch_stack(void** saved, void* next);
#else
#include <ucontext.h>
#endif

namespace troupe::emulation {

/// A stack and a place in it. Until `start`, it stands for whichever thread switches away from it.
class Fiber {
 public:
  /// `body` never returns, and the stack is never freed.
  void start(void (*body)());
  bool is_started() const { return body_ != nullptr; }

  void switch_to(Fiber& next) {
    if (is_sanitized() || !next.has_run_) [[unlikely]] {
      switch_slowly(next);
    } else {
      jump(next);
    }
  }

 private:
  static void enter();
  void switch_slowly(Fiber& next);
  void arrive();

#ifdef TROUPE_X86_FIBERS
  void jump(Fiber& next) { troupe_switch_stack(&place_, next.place_); }
  void* place_ = nullptr;
#else
  void jump(Fiber& next) { swapcontext(&place_, &next.place_); }
  ucontext_t place_{};
#endif
  bool has_run_ = true;
  void (*body_)() = nullptr;
  const void* stack_ = nullptr;
  std::size_t stack_bytes_ = 0;
  void* sanitizer_frames_ = nullptr;
};

}  // namespace troupe::emulation
