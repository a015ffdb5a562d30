#include "gpu/cpu/thread_pool.hpp"

#include <pthread.h>

#include <chrono>
#include <csignal>
#include <utility>

namespace troupe::cpu {
namespace {

// Longer than the gaps between a step's operations, and far shorter than a step.
constexpr std::chrono::microseconds spin_time{100};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Signals are for the program's own threads to handle.
void block_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

}  // namespace

template <class Condition>
void ThreadPool::Signal::wait(const Condition& is_met) {
  if (is_met()) return;
  const auto deadline = std::chrono::steady_clock::now() + spin_time;
  do {
    for (int i = 0; i < 64; ++i) {
      if (is_met()) return;
      relax();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  std::unique_lock lock(mutex_);
  ++sleepers_;
  changed_.wait(lock, is_met);
  --sleepers_;
}

void ThreadPool::Signal::notify() {
  if (sleepers_ == 0) return;
  // Taking the lock waits out a sleeper that has tested its condition but is not yet asleep.
  mutex_.lock();
  mutex_.unlock();
  changed_.notify_all();
}

ThreadPool::ThreadPool(int threads) : shares_(threads) {
  try {
    for (int thread = 1; thread < threads; ++thread) {
      helpers_.emplace_back([this, thread] { help(thread); });
    }
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() {
  stop();
}

void ThreadPool::stop() {
  stopping_ = true;
  started_.notify();
  for (std::thread& helper : helpers_) helper.join();
}

void ThreadPool::run(int pieces, const void* context, Call call) {
  if (pieces == 1) return call(context, 0, 0);
  context_ = context;
  call_ = call;
  for (int thread = 0; thread < size(); ++thread) {
    const auto first = static_cast<int>(std::int64_t{pieces} * thread / size());
    shares_[thread].next.store(first, std::memory_order_relaxed);
    shares_[thread].end = static_cast<int>(std::int64_t{pieces} * (thread + 1) / size());
  }
  ++round_;
  started_.notify();
  work(0);
  ++round_;
  finished_.wait([&] { return joined_ == 0; });
  if (failure_) {
    failed_.clear();
    std::rethrow_exception(std::exchange(failure_, nullptr));
  }
}

void ThreadPool::work(int thread) {
  for (int i = 0; i < size(); ++i) {
    Share& share = shares_[(thread + i) % size()];
    while (share.next.load(std::memory_order_relaxed) < share.end) {
      const int piece = share.next.fetch_add(1, std::memory_order_relaxed);
      if (piece >= share.end) break;
      try {
        call_(context_, piece, thread);
      } catch (...) {
        if (!failed_.test_and_set()) failure_ = std::current_exception();
      }
    }
  }
}

void ThreadPool::help(int thread) {
  block_signals();
  std::uint64_t done = 0;
  while (true) {
    std::uint64_t round = 0;
    started_.wait([&] {
      round = round_;
      return stopping_ || (round % 2 == 1 && round != done);
    });
    if (stopping_) return;
    // Join, then look again: either the caller sees this thread, or this thread sees the round end.
    ++joined_;
    if (round_ == round) work(thread);
    if (--joined_ == 0) finished_.notify();
    done = round;
  }
}

}  // namespace troupe::cpu
