#include "gpu/cpu/host.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <catch2/catch.hpp>
#include <ctime>

#include "gpu/cpu/thread_pool.hpp"
#include "tests/gpu/support.hpp"
#include "tests/gpu/tiny_model.hpp"

namespace troupe::testing {

using namespace std::chrono_literals;

TEST_CASE("the pool runs each piece once, whether its threads spin or sleep") {
  const int threads = GENERATE(1, 2, 7);
  cpu::ThreadPool pool(threads);
  Random random(threads);
  for (int round = 0; round < 2000; ++round) {
    if (round % 100 == 0) std::this_thread::sleep_for(1ms);
    std::vector<std::atomic<int>> calls(random.between(0, 40));
    std::vector<std::atomic<int>> users(threads);
    pool.run(static_cast<int>(calls.size()), [&](int piece, int thread) {
      const int sharing = ++users.at(thread);
      if (round % 50 == 0) std::this_thread::sleep_for(200us);
      calls[piece] += sharing;
      --users[thread];
    });
    REQUIRE(std::ranges::all_of(calls, [](const auto& count) { return count == 1; }));
  }
}

TEST_CASE("sleeping threads wake for work, and then use no processor time") {
  cpu::ThreadPool pool(3);
  std::this_thread::sleep_for(20ms);
  std::atomic<int> arrived = 0;
  pool.run(3, [&](int, int) {  // Ends only if three threads run at once.
    for (++arrived; arrived < 3;) std::this_thread::yield();
  });
  const std::clock_t start = std::clock();
  std::this_thread::sleep_for(300ms);
  CHECK(std::clock() - start < CLOCKS_PER_SEC / 30);
}

TEST_CASE("the pool passes an exception to its caller and goes on working") {
  cpu::ThreadPool pool(3);
  const auto fail_at = [&](int bad) {
    return error_of([&] {
      pool.run(30, [&](int piece, int) {
        if (piece == bad) throw std::runtime_error(std::to_string(piece));
      });
    });
  };
  CHECK(fail_at(29) == "29");
  CHECK(fail_at(-1) == "no error");
  CHECK(fail_at(0) == "0");
}

TEST_CASE("a container's limits bound the cores and the memory") {
  const TempFolder root;
  root.write("proc/meminfo", "MemTotal: 9000 kB\nMemFree: 10 kB\nMemAvailable: 8000 kB\n");
  const int cores = cpu::usable_cores(root.path());
  CHECK(cpu::free_memory_bytes(root.path()) == 8000 * 1024);

  SECTION("cgroup v2, limited by an ancestor") {
    root.write("proc/self/cgroup", "0::/pod/box\n");
    root.write("sys/fs/cgroup/pod/box/cpu.max", "max 100000\n");
    root.write("sys/fs/cgroup/pod/box/memory.max", "max\n");
    CHECK(cpu::usable_cores(root.path()) == cores);
    root.write("sys/fs/cgroup/pod/cpu.max", "150000 100000\n");
    CHECK(cpu::usable_cores(root.path()) == std::min(cores, 2));
    root.write("sys/fs/cgroup/pod/cpu.max", "50000 100000\n");
    root.write("sys/fs/cgroup/pod/memory.max", "5000\n");
    root.write("sys/fs/cgroup/pod/memory.stat", "anon 1000\nfile 3000\n");
  }
  SECTION("cgroup v1, with the host's path for the group") {
    root.write("proc/self/cgroup", "5:cpuset:/x\n4:cpu,cpuacct:/docker/1\n3:memory:/docker/1\n");
    root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    CHECK(cpu::usable_cores(root.path()) == cores);
    root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000\n");
    root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "5000\n");
    root.write("sys/fs/cgroup/memory/memory.stat", "cache 3000\ntotal_rss 1000\n");
  }
  CHECK(cpu::usable_cores(root.path()) == 1);
  CHECK(cpu::free_memory_bytes(root.path()) == 4000);
}

TEST_CASE("the lowest CPU quota of nested groups counts, rounded up") {
  const auto [outer, inner, expected] = GENERATE(table<const char*, const char*, int>({
      {"max 100000", "max 100000", 0},
      {"max 100000", "400000 100000", 4},
      {"250000 100000", "800000 100000", 3},
      {"800000 100000", "100001 20000", 6},
      {"1000 100000", "max 100000", 1},
      {"nonsense", "500000 0", 0},
  }));
  const TempFolder root;
  CHECK(!cpu::quota_cores(root.path()));
  root.write("proc/self/cgroup", "0::/pod/box\n");
  root.write("sys/fs/cgroup/pod/cpu.max", outer);
  root.write("sys/fs/cgroup/pod/box/cpu.max", inner);
  CHECK(cpu::quota_cores(root.path()).value_or(0) == expected);
}

TEST_CASE("a group is found wherever its tree is mounted") {
  const TempFolder root;
  root.write("proc/self/mountinfo",
             "30 1 0:1 / /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
             "31 1 0:2 /docker/2 /other ro - cgroup cgroup rw,cpuacct,cpu\n"
             "32 1 0:2 /docker/1 /cgroup/cpuacct,cpu ro master:9 - cgroup cgroup rw,cpuacct,cpu\n"
             "33 1 0:3 / /mnt/tree rw shared:4 - cgroup2 cgroup2 rw\n");
  SECTION("cgroup v1, below a container's own group") {
    root.write("proc/self/cgroup", "4:cpuacct,cpu:/docker/1/service\n");
    root.write("cgroup/cpuacct,cpu/service/cpu.cfs_period_us", "100000\n");
    root.write("cgroup/cpuacct,cpu/service/cpu.cfs_quota_us", "450000\n");
  }
  SECTION("cgroup v2, at the top of its namespace") {
    root.write("proc/self/cgroup", "0::/\n");
    root.write("mnt/tree/cpu.max", "450000 100000\n");
  }
  CHECK(cpu::quota_cores(root.path()) == 5);
}

TEST_CASE("only the KV pages in use take memory") {
  const TinyModel model("llama");
  model.save();
  const auto backend = load_backend(model.folder.path(), {.kv_cache_tokens = 500'000});
  const std::vector<PageId> pages = Random(1).shuffled_pages(10);
  const ForwardRow row{model.tokens, 0, pages, 1};
  backend->forward({&row, 1});

  const auto memory = static_cast<cpu::CpuBackend&>(*backend).decoder().cache().memory();
  std::vector<unsigned char> resident(memory.size() / sysconf(_SC_PAGESIZE) + 1);
  REQUIRE(mincore(memory.data(), memory.size(), resident.data()) == 0);
  const auto used = std::ranges::count_if(resident, [](int flags) { return (flags & 1) != 0; });
  CHECK(used > 0);
  CHECK(used < std::ssize(resident) / 10);
}

}  // namespace troupe::testing
