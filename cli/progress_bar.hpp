#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "net/hub/resolve_model.hpp"

namespace troupe::cli {

/// The width of the terminal on standard error.
std::size_t terminal_columns();

/// A download's progress on standard error: a bar for each file on a terminal, and elsewhere a line
/// for each quarter of a large file. Silent until the first update.
class ProgressBar {
 public:
  explicit ProgressBar(std::string title);
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  void update(const hub::Progress& progress);

 private:
  using Clock = std::chrono::steady_clock;

  void start_file(const hub::Progress& progress);
  void draw(const hub::Progress& progress);
  void log(const hub::Progress& progress);
  void end_line();

  std::string title_;
  bool on_terminal_;
  bool line_is_open_ = false;
  std::string file_;
  std::int64_t start_bytes_ = 0;  // Resumed bytes do not count towards the speed.
  int logged_quarters_ = 0;
  Clock::time_point started_;
  Clock::time_point drawn_;
};

}  // namespace troupe::cli
