#include "cli/bench/progress.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>

#include "cli/progress_bar.hpp"

namespace troupe::bench {
namespace {

constexpr std::chrono::milliseconds redraw_interval{100};
constexpr int bar_columns = 20;

void write(const std::string& text) {
  std::fputs(text.c_str(), stderr);
}

}  // namespace

Progress::Progress(std::string title, int requests)
    : title_(std::move(title)), requests_(requests), on_terminal_(isatty(STDERR_FILENO) == 1) {
  if (!on_terminal_) write(title_ + '\n');
}

Progress::~Progress() {
  if (on_terminal_) write("\r\x1B[K");
}

void Progress::update(int done, int failed) {
  const TimePoint now = Clock().now();
  const int quarters = 4 * done / requests_;
  if (on_terminal_ ? now - drawn_ < redraw_interval : quarters == logged_quarters_) return;
  drawn_ = now;
  logged_quarters_ = quarters;
  const std::string state =
      fmt::format("{}/{}{}, {:.0f} s", done, requests_,
                  failed > 0 ? fmt::format(", {} failed", failed) : "", to_seconds(now - started_));
  if (!on_terminal_) return write("  " + state + '\n');
  const std::string filled(bar_columns * done / requests_, '#');
  const std::string line = fmt::format("[{:<{}}] {}  {}", filled, bar_columns, state, title_);
  // A line that wraps cannot be redrawn.
  write(fmt::format("\r{:.{}}\x1B[K", line, cli::terminal_columns() - 1));
}

}  // namespace troupe::bench
