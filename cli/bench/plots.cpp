#include "cli/bench/plots.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "cli/bench/words.hpp"

namespace troupe::bench {
namespace {

constexpr int width = 460;
constexpr int height = 260;
constexpr int left = 62;
constexpr int right = width - 20;
constexpr int top = 14;
constexpr int bottom = height - 44;
constexpr int curve_points = 200;
constexpr std::size_t max_bars = 100;

/// From zero to a round number that is at least `highest`, in three to five round steps.
struct Axis {
  Axis(const char* label, double highest) : label(label) {
    highest = std::max(highest, 1e-3);
    step = std::pow(10, std::floor(std::log10(highest / 5)));
    for (const double factor : {2.0, 2.5, 2.0}) {
      if (highest > 5 * step) step *= factor;
    }
    steps = static_cast<int>(std::ceil(highest / step));
  }

  double place(double value, int from, int to) const {
    return from + (to - from) * value / (step * steps);
  }

  const char* label;
  double step;
  int steps;
};

std::string text_at(double x, double y, const char* anchor, std::string_view text) {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor,
                     text);
}

std::string grid_line(double x1, double y1, double x2, double y2) {
  return fmt::format(R"(<path class="grid" d="M{:.1f} {:.1f}L{:.1f} {:.1f}"/>)", x1, y1, x2, y2);
}

std::string open_plot(const Axis& x_axis, const char* y_label) {
  std::string svg =
      fmt::format(R"(<svg viewBox="0 0 {} {}" role="img" aria-label="{} against {}">)", width,
                  height, y_label, x_axis.label);
  for (int tick = 0; tick <= x_axis.steps; ++tick) {
    const double x = x_axis.place(tick * x_axis.step, left, right);
    svg += grid_line(x, top, x, bottom);
    svg += text_at(x, bottom + 16, "middle", fmt::format("{:g}", tick * x_axis.step));
  }
  svg += text_at((left + right) / 2.0, height - 8, "middle", x_axis.label);
  return svg + R"svg(<g transform="rotate(-90)">)svg" +
         text_at(-(top + bottom) / 2.0, 14, "middle", y_label) + "</g>";
}

/// The requests that a timeline shows.
std::span<const Sample> first_samples(const Result& result) {
  if (result.runs.empty()) return {};
  const std::vector<Sample>& samples = result.runs.front().samples;
  return std::span(samples).first(std::min(samples.size(), max_bars));
}

}  // namespace

std::string percentile_plot(const CaseReport& report, const Latency& latency) {
  std::optional<double> highest;
  for (const Result& result : report.results) {
    highest = std::max(highest, (result.summary.*latency.values).quantile(1));
  }
  if (!highest) return {};
  const Axis x_axis("percentile", 100);
  const Axis y_axis("ms", *highest);
  std::string svg = open_plot(x_axis, y_axis.label);
  for (int tick = 0; tick <= y_axis.steps; ++tick) {
    const double y = y_axis.place(tick * y_axis.step, bottom, top);
    svg += grid_line(left, y, right, y);
    svg += text_at(left - 6, y + 4, "end", fmt::format("{:g}", tick * y_axis.step));
  }
  for (std::size_t target = 0; target < report.results.size(); ++target) {
    const Distribution& values = report.results[target].summary.*latency.values;
    if (values.size() == 0) continue;
    svg += fmt::format(R"(<polyline class="line-{}" points=")", letter_of(target));
    for (int point = 0; point <= curve_points; ++point) {
      const double share = static_cast<double>(point) / curve_points;
      svg += fmt::format("{:.1f},{:.1f} ", x_axis.place(100 * share, left, right),
                         y_axis.place(*values.quantile(share), bottom, top));
    }
    svg += R"("/>)";
  }
  return svg + "</svg>";
}

std::string timeline_plot(const CaseReport& report, std::size_t target) {
  const std::span<const Sample> samples = first_samples(report.results[target]);
  if (samples.empty()) return {};
  double seconds = 0;  // Over all targets, so that their plots have one scale.
  for (const Result& result : report.results) {
    for (const Sample& sample : first_samples(result)) {
      seconds = std::max(seconds, to_seconds(sample.ended - result.runs.front().start));
    }
  }
  const Axis x_axis("seconds", seconds);
  const TimePoint start = report.results[target].runs.front().start;
  const double row_height = (bottom - top) / static_cast<double>(samples.size());
  std::string svg = open_plot(x_axis, "requests, from the top");
  double y = top;
  const auto add_bar = [&](TimePoint from, TimePoint to, std::string_view kind) {
    const double x = x_axis.place(to_seconds(from - start), left, right);
    const double length = x_axis.place(to_seconds(to - from), 0, right - left);
    svg += fmt::format(R"(<rect class="{}" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"/>)",
                       kind, x, y, std::max(length, 1.0), row_height * 0.8);
  };
  for (const Sample& sample : samples) {
    if (!sample.failure.empty()) {
      add_bar(sample.due, sample.ended, "failed");
    } else if (sample.deliveries.empty()) {
      add_bar(sample.due, sample.ended, "waiting");
    } else {
      add_bar(sample.due, sample.deliveries.front(), "waiting");
      add_bar(sample.deliveries.front(), sample.deliveries.back(), "bar-" + letter_of(target));
    }
    y += row_height;
  }
  return svg + "</svg>";
}

}  // namespace troupe::bench
