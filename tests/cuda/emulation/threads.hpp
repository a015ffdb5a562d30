#pragma once

#include <cstdint>
#include <emulated_instructions.hpp>
#include <vector>

#include "tests/cuda/emulation/address_space.hpp"

// Runs a kernel: its blocks one after another, and a block's threads as fibers.

namespace troupe::emulation {

inline constexpr int lanes = 32;
inline constexpr int max_block_threads = 1024;
inline constexpr int max_block_shared_bytes = 99 << 10;

struct Launch {
  KernelCode code;
  dim3 grid;
  dim3 block;
  std::size_t shared_bytes;
  std::vector<std::byte> args;
};

/// The same seed gives the same order of blocks, warps and lanes.
void run_kernel(const Launch& launch, std::uint64_t seed);

// The rest is for instructions, inside a kernel.

/// Is given what each lane passed to `converge`, and leaves each lane's result there.
using Collective = void (*)(void* const* operands, unsigned mask);

/// Waits for the mask's lanes. The last to arrive does the work for all.
void converge(const char* name, Collective work, unsigned mask, void* operands, Site site);

struct PendingCopy {
  void* to;
  const void* from;  // Null for zeros.
  int group;
};

struct PendingCopies {
  std::vector<PendingCopy> copies;
  int open_group = 0;
};

PendingCopies& pending_copies();
const Region& shared_region();

}  // namespace troupe::emulation
