#include "gpu/cpu/instruction_sets.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace troupe::cpu {

#if defined(__x86_64__)

namespace {

X86Features read_features() {
  X86Features features;
  unsigned unused = 0;
  unsigned last_subleaf = 0;
  __get_cpuid(1, &unused, &unused, &features.leaf_1_ecx, &unused);
  __get_cpuid_count(7, 0, &last_subleaf, &features.leaf_7_ebx, &features.leaf_7_ecx, &unused);
  if (last_subleaf >= 1) __get_cpuid_count(7, 1, &features.leaf_7_1_eax, &unused, &unused, &unused);
  // Without this bit, the instruction itself faults.
  if ((features.leaf_1_ecx & bit_OSXSAVE) != 0) {
    asm volatile("xgetbv" : "=a"(features.saved_state), "=d"(unused) : "c"(0));
  }
  return features;
}

}  // namespace

std::vector<const Kernels*> kernels_for(const X86Features& features) {
  constexpr unsigned ymm_state = 0x06;  // XMM, and the upper halves of YMM.
  constexpr unsigned zmm_state = 0xe0;  // The masks, the upper halves of ZMM, and ZMM16 to 31.
  const auto has = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
  std::vector<const Kernels*> sets;
  if (has(features.saved_state, ymm_state) &&
      has(features.leaf_1_ecx, bit_AVX | bit_FMA | bit_F16C) &&
      has(features.leaf_7_ebx, bit_AVX2)) {
    if (has(features.saved_state, zmm_state) && has(features.leaf_7_ecx, bit_AVX512VNNI) &&
        has(features.leaf_7_ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512VL)) {
      sets.push_back(&avx512_vnni::kernels);
    }
    if (has(features.leaf_7_1_eax, bit_AVXVNNI)) sets.push_back(&avx_vnni::kernels);
    sets.push_back(&avx2::kernels);
  }
  sets.push_back(&portable::kernels);
  return sets;
}

#endif

std::vector<const Kernels*> supported_kernels() {
#if defined(__x86_64__)
  return kernels_for(read_features());
#else
#if defined(__aarch64__) && defined(__linux__)
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) return {&neon_dot::kernels, &portable::kernels};
#endif
  return {&portable::kernels};
#endif
}

}  // namespace troupe::cpu
