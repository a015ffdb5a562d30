#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace troupe::cpu {

/// Runs numbered pieces of work on the calling thread and its helpers. One thread calls at a time.
///
/// Each thread starts on a contiguous share, so that it streams through memory, and then takes from
/// the others' shares. The caller never waits for a helper that has not begun, so a busy machine
/// only makes it do more itself. A waiting thread spins for microseconds, then sleeps.
class ThreadPool {
 public:
  /// `threads` counts the caller.
  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int size() const { return static_cast<int>(shares_.size()); }

  /// Calls `task(piece, thread)` once for each piece, and then rethrows the first exception.
  template <class Task>
  void run(int pieces, const Task& task) {
    run(pieces, &task, [](const void* context, int piece, int thread) {
      (*static_cast<const Task*>(context))(piece, thread);
    });
  }

 private:
  using Call = void (*)(const void* context, int piece, int thread);

  struct alignas(128) Share {
    std::atomic<int> next = 0;
    int end = 0;
  };

  /// Lets threads wait for a condition on atomics, at no cost to the notifier while none sleeps.
  class Signal {
   public:
    template <class Condition>
    void wait(const Condition& is_met);
    void notify();

   private:
    std::atomic<int> sleepers_ = 0;
    std::mutex mutex_;
    std::condition_variable changed_;
  };

  void run(int pieces, const void* context, Call call);
  void work(int thread);
  void help(int thread);
  void stop();

  std::vector<Share> shares_;
  const void* context_ = nullptr;
  Call call_ = nullptr;
  std::atomic_flag failed_;
  std::exception_ptr failure_;

  alignas(128) std::atomic<std::uint64_t> round_ = 0;  // Odd while helpers may join.
  std::atomic<int> joined_ = 0;
  std::atomic<bool> stopping_ = false;
  Signal started_;
  Signal finished_;
  std::vector<std::thread> helpers_;
};

}  // namespace troupe::cpu
