#pragma once

#include <string>

#include "metrics/clock.hpp"

namespace troupe::bench {

/// One run's progress on standard error: on a terminal a bar that is erased at the end, and
/// elsewhere the title and a line for each quarter.
class Progress {
 public:
  Progress(std::string title, int requests);
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void update(int done, int failed);

 private:
  std::string title_;
  int requests_;
  bool on_terminal_;
  int logged_quarters_ = 0;
  TimePoint started_ = Clock().now();
  TimePoint drawn_;
};

}  // namespace troupe::bench
