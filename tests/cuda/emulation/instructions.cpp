// The instructions, as NVIDIA's PTX manual defines them.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "tests/cuda/emulation/numbers.hpp"
#include "tests/cuda/emulation/threads.hpp"
#include "tests/cuda/emulation/violation.hpp"

namespace troupe::emulation {
namespace {

constexpr unsigned whole_warp = ~0u;
constexpr std::size_t line_bytes = 16;  // Of a row of `ldmatrix`, and of a copy.

void require_aligned(const void* address, std::size_t bytes, const char* user) {
  if ((reinterpret_cast<std::uintptr_t>(address) & (bytes - 1)) == 0) return;
  violation("{}: {} is misaligned for {} bytes", user, address, bytes);
}

void require_shared_line(const void* address, const char* user) {
  const Region& shared = shared_region();
  if (!shared.holds(address, line_bytes)) {
    violation("{}: offset {} is outside the block's {} bytes of shared memory", user,
              static_cast<const std::byte*>(address) - shared.begin, shared.bytes);
  }
  require_aligned(address, line_bytes, user);
}

void count_votes(void* const* operands, unsigned mask) {
  unsigned votes = 0;
  for (int lane = 0; lane < lanes; ++lane) {
    if (mask >> lane & 1) votes |= *static_cast<unsigned*>(operands[lane]) << lane;
  }
  for (int lane = 0; lane < lanes; ++lane) {
    if (mask >> lane & 1) *static_cast<unsigned*>(operands[lane]) = votes;
  }
}

struct Exchange {
  std::uint64_t given;
  std::uint64_t taken;
  int source;
};

void exchange(void* const* operands, unsigned mask) {
  for (int lane = 0; lane < lanes; ++lane) {
    if (!(mask >> lane & 1)) continue;
    auto& own = *static_cast<Exchange*>(operands[lane]);
    // What comes from a lane outside the mask is undefined, which is harmless if it is not used.
    own.taken = mask >> own.source & 1 ? static_cast<Exchange*>(operands[own.source])->given
                                       : ~std::uint64_t{0};
  }
}

int source_lane(Shuffle kind, int lane, int operand, int width) {
  const int first = lane & -width;
  const int last = first + width - 1;
  operand &= lanes - 1;
  switch (kind) {
    case Shuffle::index:
      return first + (operand & (width - 1));
    case Shuffle::butterfly:
      return (lane ^ operand) <= last ? lane ^ operand : lane;
    case Shuffle::up:
      return lane - operand >= first ? lane - operand : lane;
    default:
      return lane + operand <= last ? lane + operand : lane;
  }
}

struct Fragments {
  float* sum;
  const std::uint32_t* a;
  std::uint32_t b[2];
};

template <float (*Widen)(std::uint32_t)>
[[gnu::always_inline]] inline void multiply_fragments(void* const* operands) {
  // Pairs along the depth: a[row][depth / 2], and after it b[depth / 2][column].
  constexpr int b_start = 16 * 8;
  constexpr int pair_count = b_start + 8 * 8;
  std::uint32_t pairs[pair_count];
  for (int lane = 0; lane < lanes; ++lane) {
    const auto& own = *static_cast<const Fragments*>(operands[lane]);
    const int group = lane / 4;
    const int member = lane % 4;
    for (int index = 0; index < 4; ++index) {
      pairs[(group + index % 2 * 8) * 8 + member + index / 2 * 4] = own.a[index];
    }
    pairs[b_start + member * 8 + group] = own.b[0];
    pairs[b_start + (member + 4) * 8 + group] = own.b[1];
  }
  float even[pair_count];
  float odd[pair_count];
  for (int index = 0; index < pair_count; ++index) {
    even[index] = Widen(pairs[index] & 0xffff);
    odd[index] = Widen(pairs[index] >> 16);
  }
  float products[16][8];
  for (int row = 0; row < 16; ++row) {
    Eight total{};
    for (int pair = 0; pair < 8; ++pair) {
      total += even[row * 8 + pair] * *reinterpret_cast<const Eight*>(even + b_start + pair * 8) +
               odd[row * 8 + pair] * *reinterpret_cast<const Eight*>(odd + b_start + pair * 8);
    }
    *reinterpret_cast<Eight*>(products[row]) = total;
  }
  for (int lane = 0; lane < lanes; ++lane) {
    float* sum = static_cast<const Fragments*>(operands[lane])->sum;
    for (int index = 0; index < 4; ++index) {
      sum[index] += products[lane / 4 + index / 2 * 8][lane % 4 * 2 + index % 2];
    }
  }
}

TROUPE_VECTORISED void multiply_f16_fragments(void* const* operands, unsigned) {
  multiply_fragments<from_f16>(operands);
}

TROUPE_VECTORISED void multiply_bf16_fragments(void* const* operands, unsigned) {
  multiply_fragments<from_bf16>(operands);
}

struct MatrixRow {
  std::uint32_t* out;
  const void* row;
};

template <bool IsTransposed>
void distribute_matrices(void* const* operands, unsigned) {
  std::uint16_t matrices[4][8][8];
  for (int lane = 0; lane < lanes; ++lane) {
    std::memcpy(matrices[lane / 8][lane % 8], static_cast<MatrixRow*>(operands[lane])->row,
                line_bytes);
  }
  for (int lane = 0; lane < lanes; ++lane) {
    std::uint32_t* out = static_cast<MatrixRow*>(operands[lane])->out;
    const int group = lane / 4;
    const int first = lane % 4 * 2;
    for (const auto& matrix : matrices) {
      *out++ = IsTransposed ? matrix[first][group] | std::uint32_t{matrix[first + 1][group]} << 16
                            : matrix[group][first] | std::uint32_t{matrix[group][first + 1]} << 16;
    }
  }
}

std::uint32_t fma_one_bf16(std::uint32_t left, std::uint32_t right, std::uint32_t addend) {
  const double product = static_cast<double>(from_bf16(left)) * from_bf16(right);
  const double term = from_bf16(addend);
  const double sum = product + term;
  const auto near = static_cast<float>(sum);
  auto bits = std::bit_cast<std::uint32_t>(near);
  // Only what looks like a tie depends on the digits that the two roundings above have lost.
  if ((bits & 0xffff) == 0x8000 && std::isfinite(near)) {
    const double taken = sum - product;
    const double lost = (sum - near) + ((product - (sum - taken)) + (term - taken));
    if (lost != 0) bits += (lost > 0) == (near > 0) ? 1 : -1;
  }
  return to_bf16(std::bit_cast<float>(bits));
}

}  // namespace

unsigned meet_warp(const char* name, unsigned mask, bool vote, Site site) {
  unsigned votes = vote;
  converge(name, count_votes, mask, &votes, site);
  return votes;
}

std::uint64_t shuffle_bits(Shuffle kind, unsigned mask, std::uint64_t bits, int operand, int width,
                           Site site) {
  if (width < 1 || width > lanes || (width & (width - 1)) != 0) {
    violation("a shuffle's width is {} at {}:{}", width, site.file, site.line);
  }
  Exchange own{bits, 0, source_lane(kind, threadIdx.x % lanes, operand, width)};
  converge("a shuffle", exchange, mask, &own, site);
  return own.taken;
}

void require_global(const void* address, std::size_t bytes, const char* user) {
  require_aligned(address, bytes, user);
  require_allocated(address, bytes, user);
}

void require_atomic(const void* address, std::size_t bytes, const char* user) {
  require_aligned(address, bytes, user);
  if (!shared_region().holds(address, bytes)) require_allocated(address, bytes, user);
}

void wait_for_groups(int pending) {
  auto& [copies, open_group] = pending_copies();
  auto copy = copies.begin();
  for (; copy != copies.end() && copy->group < open_group - pending; ++copy) {
    if (copy->from) {
      std::memcpy(copy->to, copy->from, line_bytes);
    } else {
      std::memset(copy->to, 0, line_bytes);
    }
  }
  copies.erase(copies.begin(), copy);
}

}  // namespace troupe::emulation

namespace troupe::cuda {

using namespace emulation;

std::uint32_t pack_f16(float low, float high) {
  return to_f16(low) | to_f16(high) << 16;
}

std::uint32_t pack_bf16(float low, float high) {
  return to_bf16(low) | to_bf16(high) << 16;
}

float widen_f16(std::uint16_t bits) {
  return from_f16(bits);
}

std::uint32_t fma_bf16(std::uint32_t left, std::uint32_t right, std::uint32_t sum) {
  return fma_one_bf16(left, right, sum) | fma_one_bf16(left >> 16, right >> 16, sum >> 16) << 16;
}

void mma_f16(float (&sum)[4], const std::uint32_t (&a)[4], std::uint32_t b_low,
             std::uint32_t b_high, Site site) {
  Fragments own{sum, a, {b_low, b_high}};
  converge("mma_f16", multiply_f16_fragments, whole_warp, &own, site);
}

void mma_bf16(float (&sum)[4], const std::uint32_t (&a)[4], std::uint32_t b_low,
              std::uint32_t b_high, Site site) {
  Fragments own{sum, a, {b_low, b_high}};
  converge("mma_bf16", multiply_bf16_fragments, whole_warp, &own, site);
}

void load_matrices(std::uint32_t (&out)[4], const void* row, Site site) {
  require_shared_line(row, "load_matrices");
  MatrixRow own{out, row};
  converge("load_matrices", distribute_matrices<false>, whole_warp, &own, site);
}

void load_matrices_transposed(std::uint32_t (&out)[4], const void* row, Site site) {
  require_shared_line(row, "load_matrices_transposed");
  MatrixRow own{out, row};
  converge("load_matrices_transposed", distribute_matrices<true>, whole_warp, &own, site);
}

// The bytes may arrive at any time until the wait, so neither the old nor the new ones can be read.
void copy_async(void* to, const void* from, bool is_present) {
  require_shared_line(to, "copy_async");
  require_aligned(from, line_bytes, "copy_async");
  if (is_present) require_allocated(from, line_bytes, "copy_async");
  std::memset(to, poison, line_bytes);
  PendingCopies& pending = pending_copies();
  pending.copies.push_back({to, is_present ? from : nullptr, pending.open_group});
}

void commit_copies() {
  ++pending_copies().open_group;
}

}  // namespace troupe::cuda
