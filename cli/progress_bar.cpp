#include "cli/progress_bar.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

namespace troupe::cli {
namespace {

constexpr std::chrono::milliseconds redraw_interval{100};
constexpr std::int64_t large_file_bytes = 20'000'000;
constexpr int bar_columns = 20;

void write(const std::string& text) {
  std::fputs(text.c_str(), stderr);
}

std::string format_bytes(double bytes) {
  if (bytes >= 1e9) return fmt::format("{:.2f} GB", bytes / 1e9);
  if (bytes >= 1e6) return fmt::format("{:.1f} MB", bytes / 1e6);
  return fmt::format("{:.1f} kB", bytes / 1e3);
}

double fraction_done(const hub::Progress& progress) {
  if (progress.done_bytes >= progress.total_bytes) return 1;
  return static_cast<double>(progress.done_bytes) / static_cast<double>(progress.total_bytes);
}

}  // namespace

std::size_t terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

ProgressBar::ProgressBar(std::string title)
    : title_(std::move(title)), on_terminal_(isatty(STDERR_FILENO) == 1) {}

ProgressBar::~ProgressBar() {
  end_line();
}

void ProgressBar::update(const hub::Progress& progress) {
  if (progress.file != file_) start_file(progress);
  if (on_terminal_) {
    draw(progress);
  } else {
    log(progress);
  }
}

void ProgressBar::start_file(const hub::Progress& progress) {
  if (file_.empty()) write(title_ + "\n");
  end_line();
  file_ = progress.file;
  start_bytes_ = progress.done_bytes;
  logged_quarters_ = 0;
  started_ = Clock::now();
  drawn_ = {};
}

void ProgressBar::draw(const hub::Progress& progress) {
  const Clock::time_point now = Clock::now();
  const double fraction = fraction_done(progress);
  if (fraction < 1 && now - drawn_ < redraw_interval) return;
  drawn_ = now;

  std::string line = fmt::format("  {:<22} [{:<{}}] {:3}% of {}", file_,
                                 std::string(static_cast<int>(fraction * bar_columns), '#'),
                                 bar_columns, static_cast<int>(fraction * 100),
                                 format_bytes(static_cast<double>(progress.total_bytes)));
  const double seconds = std::chrono::duration<double>(now - started_).count();
  if (seconds >= 0.5 && progress.done_bytes > start_bytes_) {
    const auto new_bytes = static_cast<double>(progress.done_bytes - start_bytes_);
    line += ", " + format_bytes(new_bytes / seconds) + "/s";
  }
  // A line that wraps cannot be redrawn.
  line.resize(std::min(line.size(), terminal_columns() - 1));
  write("\r" + line + "\x1B[K");
  line_is_open_ = true;
}

void ProgressBar::log(const hub::Progress& progress) {
  const int quarters = static_cast<int>(fraction_done(progress) * 4);
  if (quarters <= logged_quarters_) return;
  if (quarters < 4 && progress.total_bytes < large_file_bytes) return;
  logged_quarters_ = quarters;
  write(fmt::format("  {}: {}% of {}\n", file_, quarters * 25,
                    format_bytes(static_cast<double>(progress.total_bytes))));
}

void ProgressBar::end_line() {
  if (line_is_open_) std::fputc('\n', stderr);
  line_is_open_ = false;
}

}  // namespace troupe::cli
