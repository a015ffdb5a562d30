// Each mistake that a kernel can make is made here once.

#include <algorithm>
#include <set>

#include "tests/cuda/emulation/tests/support.hpp"

namespace troupe::testing {
namespace {

using cuda::all_lanes;

int* shared_cells() {
  return &cuda::shared_memory<int>();
}

bool has_poison(const std::vector<int>& cells) {
  return std::ranges::count(cells, -1) > 0;
}

template <bool Meets, int Distance>
void read_a_neighbour(ProbeArgs args) {
  shared_cells()[threadIdx.x] = 1;
  if (Meets) __syncthreads();
  args.data[threadIdx.x] = shared_cells()[threadIdx.x ^ Distance];
}

TEST_CASE("a missing barrier gives a wrong result, whatever the seed") {
  const emulation::ScopedSettings settings({.seed = GENERATE(1u, 2u, 3u, 4u, 5u)});
  CHECK_FALSE(has_poison(run_probe(read_a_neighbour<true, 32>)));
  CHECK(has_poison(run_probe(read_a_neighbour<false, 32>)));
  CHECK(has_poison(run_probe(read_a_neighbour<false, 1>)));
}

TEST_CASE("a warp runs far ahead of another, through its own collectives") {
  const emulation::ScopedSettings settings;
  const auto measure_lead = [](ProbeArgs args) {
    int* steps = args.data + 1 + blockIdx.x * 2;
    for (int step = 1; step <= 50; ++step) {
      steps[cuda::warp_index()] = step;
      atomicMax(args.data, steps[0] - steps[1]);
      __syncwarp();
    }
  };
  CHECK(run_probe(measure_lead, 64, 16)[0] == 50);
}

TEST_CASE("the seed decides the order of blocks and threads") {
  const auto order = [](std::uint64_t seed, int threads, int blocks) {
    const emulation::ScopedSettings settings({.seed = seed});
    const auto queue_up = [](ProbeArgs args) {
      args.data[1 + blockIdx.x + threadIdx.x] = atomicAdd(args.data, 1);
    };
    return run_probe(queue_up, threads, blocks);
  };
  for (const auto& [threads, blocks] : {std::pair{1, 96}, {96, 1}, {32, 1}}) {
    std::set<std::vector<int>> orders;
    for (int seed = 0; seed < 12; ++seed) orders.insert(order(seed, threads, blocks));
    CHECK(orders.size() > 3);
    CHECK(orders.contains(order(5, threads, blocks)));
  }
}

TEST_CASE("threads that have exited do not count at a barrier") {
  const auto leave_early = [](ProbeArgs args) {
    if (threadIdx.x >= 40) return;
    args.data[threadIdx.x] = __syncthreads_count(1);
  };
  CHECK(std::ranges::count(run_probe(leave_early, 1000), 40) == 40);
}

TEST_CASE("divergent barriers and collectives are violations") {
  const auto two_barriers = [](ProbeArgs) {
    if (threadIdx.x < 32) return __syncthreads();
    __syncthreads();
  };
  CHECK_THAT(last_words_of(two_barriers), says("a divergent barrier") && says("ProbeArgs"));
  const auto two_shuffles = [](ProbeArgs) {
    if (threadIdx.x % 2) __shfl_sync(all_lanes, 1, 0);
    if (threadIdx.x % 2 == 0) __shfl_sync(all_lanes, 1, 0);
  };
  CHECK_THAT(last_words_of(two_shuffles), says("a divergent warp"));
  const auto lone_product = [](ProbeArgs) {
    float sum[4] = {};
    if (threadIdx.x != 3) cuda::mma_f16(sum, {0, 0, 0, 0}, 0, 0);
  };
  CHECK_THAT(last_words_of(lone_product), says("mma_f16") && says("0x8, which have exited"));
  const auto half_way = [](ProbeArgs) {
    if (threadIdx.x < 16) __syncwarp();
    __syncthreads();
  };
  CHECK_THAT(last_words_of(half_way), says("deadlock"));
  CHECK_THAT(last_words_of([](ProbeArgs) { __syncwarp(); }, 40), says("have exited"));
  CHECK_THAT(last_words_of([](ProbeArgs) { __syncwarp(0xffff); }), says("is not in the mask"));
  CHECK_THAT(last_words_of([](ProbeArgs) { __syncwarp(threadIdx.x == 0 ? 3 : all_lanes); }),
             says("the masks differ"));
  CHECK_THAT(last_words_of([](ProbeArgs) { __shfl_sync(all_lanes, 1, 0, 12); }), says("width"));
}

TEST_CASE("each block finds its shared memory poisoned") {
  const auto read_then_write = [](ProbeArgs args) {
    args.data[blockIdx.x] = shared_cells()[99];
    shared_cells()[99] = 5;
  };
  CHECK(std::ranges::count(run_probe(read_then_write, 1, 3), -1) == 3);
}

TEST_CASE("an asynchronous copy spoils its target, and lands only when its group is awaited") {
  const auto watch_copies = [](ProbeArgs args) {
    int* cells = shared_cells();
    cells[0] = cells[4] = cells[8] = 5;
    for (int group = 0; group < 3; ++group) {
      cuda::copy_async(cells + 4 * group, args.data + 96);
      if (group < 2) cuda::commit_copies();
    }
    args.data[0] = cells[0];
    cuda::wait_for_copies<1>();
    args.data[1] = cells[0];
    args.data[2] = cells[4];
    cuda::wait_for_copies<0>();
    args.data[3] = cells[4];
    args.data[4] = cells[8];
  };
  const std::vector<int> seen = run_probe(watch_copies, 1);
  CHECK(std::vector(seen.begin(), seen.begin() + 5) == std::vector{-1, 0, -1, 0, -1});
}

TEST_CASE("instructions check alignment, bounds and the kind of memory") {
  using Args = ProbeArgs;
  static std::uint32_t out[4];
  const std::pair<ProbeKernel, const char*> mistakes[] = {
      {[](Args) { cuda::load_matrices(out, shared_cells() + 2); }, "misaligned"},
      {[](Args args) { cuda::load_matrices(out, args.data); }, "outside the block's"},
      {[](Args) { cuda::load_matrices_transposed(out, shared_cells() + 100); }, "outside the"},
      {[](Args args) { cuda::copy_async(shared_cells() + 1, args.data); }, "misaligned"},
      {[](Args args) { cuda::copy_async(shared_cells(), args.data + 1); }, "misaligned"},
      {[](Args args) { cuda::copy_async(args.data, args.data); }, "outside the block's"},
      {[](Args args) { cuda::copy_async(shared_cells(), args.data + 100); }, "out of bounds"},
      {[](Args) { cuda::copy_async(shared_cells(), shared_cells()); }, "not global memory"},
      {[](Args) { cuda::load_streaming(&cuda::shared_memory<uint4>()); }, "not global memory"},
      {[](Args args) { cuda::load_streaming(reinterpret_cast<uint4*>(args.data + 2)); }, "misali"},
      {[](Args args) { __ldg(args.data - 1); }, "out of bounds"},
      {[](Args args) { atomicAdd(&args.value, 1); }, "not global memory"}};
  for (const auto& [kernel, words] : mistakes) CHECK_THAT(last_words_of(kernel), says(words));
}

TEST_CASE("plain accesses out of bounds are seen", "[protection]") {
  CHECK_THAT(last_words_of([](ProbeArgs args) { args.data[probe_cells] = 1; }),
             says_unless_sanitized("just after an allocation of 400 bytes"));
  CHECK_THAT(last_words_of([](ProbeArgs args) { args.data[-1] = 1; }),
             says_unless_sanitized("just before an allocation"));
  CHECK_THAT(last_words_of([](ProbeArgs args) { args.data[0] = args.data[128]; }),
             says("out of bounds at offset 512 of an allocation of 400 bytes"));
  CHECK_THAT(last_words_of([](ProbeArgs) { shared_cells()[100] = 1; }),
             says_unless_sanitized("400 bytes of shared memory"));
  CHECK_THAT(last_words_of([](ProbeArgs) { shared_cells()[200] = 1; }), says("out of bounds"));
  CHECK_THAT(last_words_of([](ProbeArgs args) { args.data[0] = args.data[probe_cells]; }),
             says_unless_sanitized("survived"));
}

template <class Vector>
void copy_misaligned(ProbeArgs args) {
  *reinterpret_cast<Vector*>(args.data + 8) = *reinterpret_cast<Vector*>(args.data + args.value);
}

TEST_CASE("a misaligned vector is seen by UBSan, and else only where the processor faults") {
  static_assert(alignof(uint4) == 16);
  if (emulation::is_sanitized()) {
    CHECK_THAT(last_words_of(copy_misaligned<uint4>), says("misaligned"));
  }
#if defined(__x86_64__)
  using Native = int __attribute__((vector_size(16)));
  CHECK_THAT(last_words_of(copy_misaligned<Native>), says("misaligned"));
#endif
}

}  // namespace
}  // namespace troupe::testing
