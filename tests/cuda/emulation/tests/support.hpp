#pragma once

#include <catch2/catch.hpp>
#include <cstring>
#include <functional>
#include <string>
#include <vector>

#include "gpu/cuda/kernels/common.cuh"
#include "gpu/cuda/stream.hpp"
#include "tests/cuda/emulation/control.hpp"
#include "tests/cuda/emulation/sanitizer.hpp"
#include "tests/cuda/support.hpp"

namespace troupe::testing {

/// What a child process printed before it died in `action`; "survived" if it did not.
std::string last_words(const std::function<void()>& action);

inline auto says(const char* text) {
  return Catch::Contains(text);
}

/// A bad access that AddressSanitizer reports first, where there is one.
inline auto says_unless_sanitized(const char* text) {
  return Catch::Contains(emulation::is_sanitized() ? "AddressSanitizer" : text);
}

struct ProbeArgs {
  int* data;
  int value;
};

using ProbeKernel = void (*)(ProbeArgs);

inline constexpr int probe_cells = 100;
inline constexpr int probe_shared_bytes = 400;

/// Runs a kernel over `probe_cells` zeros, and returns them.
std::vector<int> run_probe(ProbeKernel kernel, int threads = 64, int blocks = 1);

inline std::string last_words_of(ProbeKernel kernel, int threads = 64) {
  return last_words([&] { run_probe(kernel, threads); });
}

/// data[0] = data[0] * 10 + value, which shows what ran, and in which order.
cuda::Kernel<ProbeArgs> digit_kernel();

/// One stream, and a number in pinned memory, which the host may watch while work is queued.
struct Bench {
  Bench() { *number = 0; }

  cudaError_t append(int digit, dim3 grid = {}, dim3 block = {}, size_t shared_bytes = 0) const {
    ProbeArgs args;
    std::memset(&args, 0, sizeof args);  // As Stream does: stale padding can look like a pointer.
    args.data = number;
    args.value = digit;
    void* parameters[] = {&args};
    return cudaLaunchKernel(digit_kernel().entry, grid, block, parameters, shared_bytes, handle);
  }

  emulation::ScopedSettings settings;
  cuda::Stream stream{64};
  cudaStream_t handle = stream.handle();
  cuda::Memory pinned = cuda::allocate_pinned(sizeof(int));
  int* number = reinterpret_cast<int*>(pinned.get());
};

}  // namespace troupe::testing
