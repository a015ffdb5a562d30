#pragma once

#include <vector>

#include "gpu/cpu/kernels.hpp"

namespace troupe::cpu {

/// The kernels that this processor and its operating system can run, the fastest first and the
/// portable ones last.
std::vector<const Kernels*> supported_kernels();

#if defined(__x86_64__)

/// Words of CPUID, and XCR0: the registers that the operating system saves for each thread.
struct X86Features {
  unsigned leaf_1_ecx = 0;
  unsigned leaf_7_ebx = 0;
  unsigned leaf_7_ecx = 0;
  unsigned leaf_7_1_eax = 0;
  unsigned saved_state = 0;
};

std::vector<const Kernels*> kernels_for(const X86Features& features);

#endif

}  // namespace troupe::cpu
