#include "cli/bench/load.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <condition_variable>
#include <mutex>
#include <random>
#include <thread>

#include "cli/bench/words.hpp"

namespace troupe::bench {
namespace {

constexpr std::chrono::milliseconds progress_interval{200};

/// The caller's thread releases requests as they fall due, and workers take them in order.
class Dispatcher {
 public:
  Dispatcher(Driver& driver, const Load& load, const std::atomic<bool>& stop)
      : driver_(driver), load_(load), stop_(stop), samples_(load.requests) {}

  ~Dispatcher() { join(); }
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;

  Run run() {
    std::unique_lock lock(mutex_);
    while (done_ < load_.requests && !stop_) {
      const TimePoint now = Clock().now();
      while (released_ < load_.requests && due(released_) <= now) release(lock);
      const int done = done_;
      const int failed = failed_;
      lock.unlock();
      if (load_.on_progress) load_.on_progress(done, failed);
      lock.lock();
      TimePoint wake = now + progress_interval;
      if (released_ < load_.requests) wake = std::min(wake, due(released_));
      all_done_.wait_until(lock, wake, [&] { return done_ == load_.requests; });
    }
    lock.unlock();
    join();
    if (load_.on_progress) load_.on_progress(done_, failed_);

    Run run{.start = start_};
    for (std::optional<Sample>& sample : samples_) {
      if (sample) run.samples.push_back(std::move(*sample));
    }
    return run;
  }

 private:
  TimePoint due(int index) const {
    return load_.arrivals.empty() ? start_ : start_ + load_.arrivals[index];
  }

  void release(std::unique_lock<std::mutex>& lock) {
    ++released_;
    has_work_.notify_one();
    if (std::ssize(workers_) >= std::min(load_.concurrency, released_ - done_)) return;
    lock.unlock();
    try {
      workers_.emplace_back(&Dispatcher::work, this, &driver_.connection(workers_.size()));
    } catch (const std::system_error& error) {
      throw std::runtime_error(fmt::format("cannot start thread {} ({}); lower --concurrency",
                                           workers_.size() + 1, error.what()));
    }
    lock.lock();
  }

  void work(Connection* connection) {
    std::unique_lock lock(mutex_);
    while (true) {
      has_work_.wait(lock, [&] { return closing_ || taken_ < released_; });
      if (closing_ || stop_) return;
      const int index = taken_++;
      lock.unlock();
      Sample sample = send(*connection, index);
      lock.lock();
      const bool failed = !sample.failure.empty();
      if (failed && stop_) return;
      samples_[index] = std::move(sample);
      failed_ += failed ? 1 : 0;
      if (++done_ == load_.requests) all_done_.notify_one();
    }
  }

  Sample send(Connection& connection, int index) const {
    const Job job = load_.job_at(index);
    Sample sample{.sent = Clock().now()};
    sample.due = load_.arrivals.empty() ? sample.sent : due(index);
    if (job.exact_length) sample.wanted_output_tokens = job.max_tokens;
    try {
      connection.exchange(job, sample);
    } catch (const std::exception& error) {
      sample.failure = one_line(error.what());
      if (sample.failure.empty()) sample.failure = "no cause was given";
    }
    sample.ended = Clock().now();
    return sample;
  }

  void join() {
    {
      const std::lock_guard lock(mutex_);
      closing_ = true;
    }
    has_work_.notify_all();
    for (std::thread& worker : workers_) worker.join();
    workers_.clear();
  }

  Driver& driver_;
  const Load& load_;
  const std::atomic<bool>& stop_;
  std::vector<std::optional<Sample>> samples_;
  const TimePoint start_ = Clock().now();
  std::vector<std::thread> workers_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable all_done_;
  int released_ = 0;
  int taken_ = 0;
  int done_ = 0;
  int failed_ = 0;
  bool closing_ = false;
};

}  // namespace

std::vector<Duration> poisson_arrivals(int requests, double per_second, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<Duration> arrivals;
  double seconds = 0;
  while (std::ssize(arrivals) < requests) {
    arrivals.push_back(std::chrono::round<Duration>(std::chrono::duration<double>(seconds)));
    // The standard's distributions differ between libraries; its engines do not.
    const double uniform = std::ldexp(static_cast<double>(random() >> 11), -53);
    seconds -= std::log1p(-uniform) / per_second;
  }
  return arrivals;
}

Connection& Driver::connection(std::size_t index) {
  while (connections_.size() <= index) connections_.push_back(target_.connect());
  return *connections_[index];
}

Run Driver::run(const Load& load, const std::atomic<bool>& stop) {
  return Dispatcher(*this, load, stop).run();
}

}  // namespace troupe::bench
