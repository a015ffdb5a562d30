#include "tests/cuda/emulation/fiber.hpp"

#include "tests/cuda/emulation/address_space.hpp"

#ifdef TROUPE_X86_FIBERS
// Saves what the System V ABI has a function preserve. No kernel changes the floating-point mode.
asm(R"(
  .pushsection .text
  .globl troupe_switch_stack
  .type troupe_switch_stack, @function
  .p2align 5
troupe_switch_stack:
  .irp name, rbp, rbx, r12, r13, r14, r15
  push %\name
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp name, r15, r14, r13, r12, rbx, rbp
  pop %\name
  .endr
  ret
  .size troupe_switch_stack, . - troupe_switch_stack
  .popsection
)");
#endif

namespace troupe::emulation {
namespace {

Fiber* left_fiber = nullptr;
Fiber* entered_fiber = nullptr;

}  // namespace

void Fiber::start(void (*body)()) {
  constexpr std::size_t bytes = 256 << 10;
  std::byte* stack = map_between_guards(bytes);
  // Stacks whose tops were all aligned alike would compete for a few sets of the cache.
  static std::size_t started = 0;
  stack_ = stack;
  stack_bytes_ = bytes - started++ % 64 * 448;
  body_ = body;
  has_run_ = false;
#ifdef TROUPE_X86_FIBERS
  // From the top: a null return address for `enter`, the address of `enter`, and six registers.
  void** top = reinterpret_cast<void**>(stack + stack_bytes_);
  top[-2] = reinterpret_cast<void*>(enter);
  place_ = top - 8;
#else
  getcontext(&place_);
  place_.uc_stack.ss_sp = stack;
  place_.uc_stack.ss_size = stack_bytes_;
  makecontext(&place_, enter, 0);
#endif
}

void Fiber::enter() {
  entered_fiber->has_run_ = true;
  entered_fiber->arrive();
  entered_fiber->body_();
}

void Fiber::switch_slowly(Fiber& next) {
  left_fiber = this;
  entered_fiber = &next;
  if (is_sanitized()) {
    __sanitizer_start_switch_fiber(&sanitizer_frames_, next.stack_, next.stack_bytes_);
  }
  jump(next);
  arrive();
}

void Fiber::arrive() {
  if (!is_sanitized()) return;
  __sanitizer_finish_switch_fiber(sanitizer_frames_, &left_fiber->stack_,
                                  &left_fiber->stack_bytes_);
}

}  // namespace troupe::emulation
