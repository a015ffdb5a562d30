#include "tests/cuda/emulation/threads.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdio>
#include <cstring>
#include <numeric>
#include <string_view>

#include "tests/cuda/emulation/fiber.hpp"
#include "tests/cuda/emulation/violation.hpp"

uint3 threadIdx;
uint3 blockIdx;
dim3 blockDim;
dim3 gridDim;

namespace troupe::emulation {
namespace {

constexpr std::size_t shared_room = 128 << 10;

class Random {
 public:
  void seed(std::uint64_t value) { state_ = value * 0xd1342543de82ef95 + 1; }
  unsigned below(unsigned limit) {
    state_ = state_ * 6364136223846793005 + 1442695040888963407;
    return (state_ >> 32) * limit >> 32;
  }
  /// The index of one of the set bits.
  int among(unsigned bits) {
    for (int skipped = below(std::popcount(bits)); skipped > 0; --skipped) bits &= bits - 1;
    return std::countr_zero(bits);
  }

 private:
  std::uint64_t state_ = 0;
};

struct Meeting {
  const char* name;
  Collective work;
  Site site;
  unsigned mask;
};

struct Warp {
  unsigned alive;
  unsigned ready;    // Without the running lane.
  unsigned waiting;  // In `converge`.
  std::array<void*, lanes> operands;
  std::array<Meeting, lanes> meetings;
  std::array<Fiber, lanes> fibers;
  std::array<PendingCopies, lanes> copies;
};

/// The running block. A warp runs until all of its lanes wait at a barrier, so it gets as far ahead
/// of the others as it legally can; in some blocks the warps also take turns at collectives.
struct Block {
  const Launch* launch = nullptr;
  Region shared;
  Random random;
  std::array<Warp, max_block_threads / lanes> warps;
  int warp_count = 0;
  unsigned ready_warps = 0;  // Without the running warp.
  Warp* warp = nullptr;
  int lane = 0;
  // Ready lanes run upwards or downwards from this one.
  int first_lane = 0;
  bool runs_downwards = false;
  bool takes_turns = false;
  int alive = 0;
  int arrived = 0;
  int votes = 0;
  int last_votes = 0;
  Site barrier{};
  Fiber host;
};

Block& block = *new Block;

bool is_same(Site left, Site right) {
  return left.line == right.line &&
         (left.file == right.file || std::strcmp(left.file, right.file) == 0);
}

std::string describe(const Meeting& meeting) {
  return fmt::format("{} with mask {:#x} at {}:{}", meeting.name, meeting.mask, meeting.site.file,
                     meeting.site.line);
}

[[noreturn]] void report_deadlock() {
  const Warp& warp = *std::ranges::find_if(block.warps, &Warp::waiting);
  const int lane = std::countr_zero(warp.waiting);
  const Meeting& meeting = warp.meetings[lane];
  threadIdx.x = (&warp - block.warps.data()) * lanes + lane;
  if (const unsigned gone = meeting.mask & ~warp.alive) {
    violation("{} waits for lanes {:#x}, which have exited", describe(meeting), gone);
  }
  if (const unsigned absent = meeting.mask & ~warp.waiting) {
    violation("deadlock: {} waits for lanes {:#x}, which are at the barrier at {}:{}",
              describe(meeting), absent, block.barrier.file, block.barrier.line);
  }
  int other = 0;
  while (!(meeting.mask >> other & 1) || warp.meetings[other].mask == meeting.mask) ++other;
  violation("the masks differ: lane {} is in {}, and lane {} in {}", lane, describe(meeting), other,
            describe(warp.meetings[other]));
}

void shuffle_lanes() {
  const unsigned choice = block.random.below(4 * lanes);
  block.runs_downwards = choice & 1;
  block.first_lane = choice & 2 ? choice / 4 : 0;
}

/// Returns false if no thread is left.
[[gnu::noinline]] bool choose_warp() {
  if (block.ready_warps == 0) {
    if (block.alive > 0) report_deadlock();
    return false;
  }
  const int index = block.random.among(block.ready_warps);
  block.ready_warps &= ~(1u << index);
  block.warp = &block.warps[index];
  shuffle_lanes();
  return true;
}

/// Leaves `from` for the next thread that can run, which may be itself.
[[gnu::always_inline]] inline void run_next(Fiber& from) {
  if (block.warp->ready == 0 && !choose_warp()) return from.switch_to(block.host);
  Warp& warp = *block.warp;
  const unsigned turned = std::rotr(warp.ready, block.first_lane);
  const int step = block.runs_downwards ? std::bit_width(turned) - 1 : std::countr_zero(turned);
  const int lane = (block.first_lane + step) & (lanes - 1);
  warp.ready &= ~(1u << lane);
  block.lane = lane;
  threadIdx.x = (&warp - block.warps.data()) * lanes + lane;
  if (&warp.fibers[lane] != &from) from.switch_to(warp.fibers[lane]);
}

void open_barrier() {
  block.last_votes = block.votes;
  block.arrived = block.votes = 0;
  for (int index = 0; index < block.warp_count; ++index) {
    Warp& warp = block.warps[index];
    warp.ready = warp.alive;
    if (warp.alive != 0) block.ready_warps |= 1u << index;
  }
  choose_warp();
}

void leave_kernel() {
  Fiber& self = block.warp->fibers[block.lane];
  PendingCopies& pending = pending_copies();
  pending.copies.clear();
  pending.open_group = 0;
  block.warp->alive &= ~(1u << block.lane);
  if (--block.alive > 0 && block.arrived == block.alive) open_barrier();
  run_next(self);
}

[[noreturn]] void run_threads() {
  while (true) {
    const Launch& launch = *block.launch;
    launch.code.call(launch.code.entry, launch.args.data());
    leave_kernel();
  }
}

[[gnu::noinline]] void complete(Warp& warp, const Meeting& meeting) {
  for (unsigned rest = meeting.mask; rest != 0; rest &= rest - 1) {
    const Meeting& other = warp.meetings[std::countr_zero(rest)];
    if (other.mask != meeting.mask) return;  // That lane may still come here.
    if (other.work != meeting.work || !is_same(other.site, meeting.site)) {
      violation("a divergent warp: {} meets {}", describe(meeting), describe(other));
    }
  }
  meeting.work(warp.operands.data(), meeting.mask);
  warp.waiting &= ~meeting.mask;
  warp.ready |= meeting.mask;
  if (block.takes_turns) {
    block.ready_warps |= 1u << (&warp - block.warps.data());
    choose_warp();
  } else {
    shuffle_lanes();
  }
}

void run_block(int threads) {
  std::memset(block.shared.begin, poison, block.shared.bytes);
  block.alive = threads;
  block.takes_turns = block.random.below(4) == 0;
  for (int index = 0; index < block.warp_count; ++index) {
    block.warps[index].alive = ~0u >> std::max((index + 1) * lanes - threads, 0);
  }
  open_barrier();
  run_next(block.host);
}

/// Shared memory ends as near to a guard as its alignment allows. Returns its margins.
std::array<Region, 2> place_shared_memory(std::size_t bytes) {
  static std::byte* const end = map_between_guards(shared_room) + shared_room;
  const std::size_t rounded = (bytes + 127) / 128 * 128;
  block.shared = {end - rounded, bytes};
  return {{{end - rounded - 1024, 1024}, {end - rounded + bytes, rounded - bytes}}};
}

std::string_view args_name(std::string_view description) {
  const std::size_t begin = description.find("Args = ") + 7;
  return description.substr(begin, description.size() - begin - 1);
}

}  // namespace

void run_kernel(const Launch& launch, std::uint64_t seed) {
  const int threads = launch.block.x;
  block.launch = &launch;
  block.random.seed(seed);
  block.warp_count = (threads + lanes - 1) / lanes;
  for (int index = 0; index < threads; ++index) {
    Fiber& fiber = block.warps[index / lanes].fibers[index % lanes];
    if (!fiber.is_started()) fiber.start(run_threads);
  }
  const auto margins = place_shared_memory(launch.shared_bytes);
  for (const Region& margin : margins) {
    std::memset(margin.begin, poison, margin.bytes);
    forbid(margin.begin, margin.bytes);
  }
  gridDim = launch.grid;
  blockDim = launch.block;
  // Any stride without a common factor visits each block once.
  const std::uint64_t count = std::uint64_t{gridDim.x} * gridDim.y * gridDim.z;
  std::uint64_t index = block.random.below(~0u) % count;
  std::uint64_t stride = block.random.below(~0u) % count;
  while (std::gcd(stride, count) != 1) ++stride;
  for (std::uint64_t done = 0; done < count; ++done, index = (index + stride) % count) {
    blockIdx = {static_cast<unsigned>(index % gridDim.x),
                static_cast<unsigned>(index / gridDim.x % gridDim.y),
                static_cast<unsigned>(index / gridDim.x / gridDim.y)};
    run_block(threads);
  }
  for (const Region& margin : margins) {
    permit(margin.begin, margin.bytes);
    if (is_poisoned(margin.begin, margin.bytes)) continue;
    violation("a write out of bounds of {} bytes of shared memory", launch.shared_bytes);
  }
  block.launch = nullptr;
}

void converge(const char* name, Collective work, unsigned mask, void* operands, Site site) {
  Warp& warp = *block.warp;
  const int lane = block.lane;
  warp.meetings[lane] = {name, work, site, mask};
  if (!(mask >> lane & 1)) {
    violation("lane {} is not in the mask of {}", lane, describe(warp.meetings[lane]));
  }
  warp.operands[lane] = operands;
  warp.waiting |= 1u << lane;
  if ((warp.waiting & mask) == mask) complete(warp, warp.meetings[lane]);
  run_next(warp.fibers[lane]);
}

int meet_block(bool vote, Site site) {
  Fiber& self = block.warp->fibers[block.lane];
  if (block.arrived > 0 && !is_same(site, block.barrier)) {
    violation("a divergent barrier: threads wait both at {}:{} and at {}:{}", block.barrier.file,
              block.barrier.line, site.file, site.line);
  }
  block.barrier = site;
  block.votes += vote;
  if (++block.arrived == block.alive) open_barrier();
  run_next(self);
  return block.last_votes;
}

PendingCopies& pending_copies() {
  return block.warp->copies[block.lane];
}

const Region& shared_region() {
  return block.shared;
}

void* shared_base() {
  return block.shared.begin;
}

void abort_with(const std::string& message) {
  fmt::print(stderr, "CUDA violation: {}\n", message);
  if (block.launch) {
    fmt::print(stderr, "  in thread {} of block ({}, {}, {}) of the kernel that takes {}\n",
               threadIdx.x, blockIdx.x, blockIdx.y, blockIdx.z,
               args_name(block.launch->code.description));
  }
  std::abort();
}

}  // namespace troupe::emulation
