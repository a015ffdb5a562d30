#include "cli/bench/plots.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace troupe::bench {
namespace {

constexpr int width = 460;
constexpr int height = 260;
constexpr int left = 66;
constexpr int right = width - 20;
constexpr int top = 14;
constexpr int bottom = height - 44;
constexpr int curve_points = 200;
constexpr std::size_t max_bars = 100;
constexpr double smallest_value = 1e-3;
constexpr double widest_linear_ratio = 10;  // Of the highest value to a median.
constexpr const char* waiting_colour = "#c3c9d0";
constexpr const char* failed_colour = "#cf222e";

struct Axis {
  const char* label;
  std::vector<double> ticks;
  bool is_logarithmic = false;

  double place(double value, int from, int to) const {
    const double low = ticks.front();
    const double share = is_logarithmic
                             ? std::log(std::max(value, low) / low) / std::log(ticks.back() / low)
                             : value / ticks.back();
    return from + (to - from) * share;
  }
};

/// From zero, in at most five round steps.
Axis linear_axis(const char* label, double highest) {
  highest = std::max(highest, smallest_value);
  double step = std::pow(10, std::floor(std::log10(highest / 5)));
  for (const double factor : {2.0, 2.5, 2.0}) {
    if (highest > 5 * step) step *= factor;
  }
  Axis axis{label, {0}};
  while (axis.ticks.back() < highest) axis.ticks.push_back(step * std::ssize(axis.ticks));
  return axis;
}

/// Logarithmic where one long pause would flatten all the rest.
Axis latency_axis(double lowest, double lowest_median, double highest) {
  if (highest <= widest_linear_ratio * std::max(lowest_median, smallest_value)) {
    return linear_axis("ms", highest);
  }
  const double first = std::pow(10, std::floor(std::log10(std::max(lowest, smallest_value))));
  Axis axis{"ms, logarithmic", {first}, true};
  while (axis.ticks.back() < highest) axis.ticks.push_back(axis.ticks.back() * 10);
  return axis;
}

std::string text_at(double x, double y, const char* anchor, std::string_view text) {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor,
                     text);
}

std::string grid_line(double x1, double y1, double x2, double y2) {
  return fmt::format(R"(<path stroke="#e6e9ed" d="M{:.1f} {:.1f}L{:.1f} {:.1f}"/>)", x1, y1, x2,
                     y2);
}

std::string open_plot(const Axis& x_axis, const char* y_label) {
  std::string svg = fmt::format(
      R"(<svg viewBox="0 0 {} {}" font-size="12" fill="#57606a" role="img" aria-label="{} by {}">)",
      width, height, y_label, x_axis.label);
  for (const double tick : x_axis.ticks) {
    const double x = x_axis.place(tick, left, right);
    svg += grid_line(x, top, x, bottom);
    svg += text_at(x, bottom + 16, "middle", fmt::format("{:g}", tick));
  }
  svg += text_at((left + right) / 2.0, height - 8, "middle", x_axis.label);
  return svg + R"svg(<g transform="rotate(-90)">)svg" +
         text_at(-(top + bottom) / 2.0, 14, "middle", y_label) + "</g>";
}

/// In seconds of the timeline.
struct Bar {
  double due;
  double first_token;  // The end, for a request that had none.
  double ended;
  bool failed;
};

struct Timeline {
  std::vector<Bar> bars;
  double seconds = 0;
};

Timeline timeline_of(const Result& result) {
  Timeline timeline;
  for (const Run& run : result.runs) {
    const auto at = [&, offset = timeline.seconds](TimePoint time) {
      return offset + to_seconds(time - run.start);
    };
    for (const Sample& sample : run.samples) {
      if (timeline.bars.size() == max_bars) return timeline;
      const TimePoint first = sample.deliveries.empty() ? sample.ended : sample.deliveries.front();
      timeline.bars.push_back(
          {at(sample.due), at(first), at(sample.ended), !sample.failure.empty()});
      timeline.seconds = std::max(timeline.seconds, at(sample.ended));
    }
  }
  return timeline;
}

}  // namespace

std::string percentile_plot(const CaseReport& report, const Latency& latency) {
  const auto over_targets = [&](double share) {
    std::vector<double> quantiles;
    for (const Result& result : report.results) {
      const std::optional<double> value = (result.summary.*latency.values).quantile(share);
      if (value) quantiles.push_back(*value);
    }
    return quantiles;
  };
  if (over_targets(0).empty()) return {};
  const Axis x_axis = linear_axis("percentile", 100);
  const Axis y_axis =
      latency_axis(std::ranges::min(over_targets(0)), std::ranges::min(over_targets(0.5)),
                   std::ranges::max(over_targets(1)));
  std::string svg = open_plot(x_axis, y_axis.label);
  for (const double tick : y_axis.ticks) {
    const double y = y_axis.place(tick, bottom, top);
    svg +=
        grid_line(left, y, right, y) + text_at(left - 6, y + 4, "end", fmt::format("{:g}", tick));
  }
  for (std::size_t target = 0; target < report.results.size(); ++target) {
    const Distribution& values = report.results[target].summary.*latency.values;
    if (values.size() == 0) continue;
    svg += fmt::format(R"(<polyline fill="none" stroke="{}" stroke-width="2"{} points=")",
                       target_colours.at(target), target == 0 ? "" : R"( stroke-dasharray="6 3")");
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
  const std::vector<Bar> bars = timeline_of(report.results[target]).bars;
  if (bars.empty()) return {};
  double seconds = 0;  // Over all targets, so that their plots have one scale.
  for (const Result& result : report.results) {
    seconds = std::max(seconds, timeline_of(result).seconds);
  }
  const Axis x_axis = linear_axis("seconds", seconds);
  const double row_height = (bottom - top) / static_cast<double>(bars.size());
  std::string svg = open_plot(x_axis, "requests, from the top");
  double y = top;
  const auto add_span = [&](double from, double to, const char* colour) {
    svg += fmt::format(R"(<rect fill="{}" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"/>)",
                       colour, x_axis.place(from, left, right), y,
                       std::max(x_axis.place(to - from, 0, right - left), 1.0), row_height * 0.8);
  };
  for (const Bar& bar : bars) {
    add_span(bar.due, bar.first_token, bar.failed ? failed_colour : waiting_colour);
    add_span(bar.first_token, bar.ended, bar.failed ? failed_colour : target_colours.at(target));
    y += row_height;
  }
  return svg + "</svg>";
}

}  // namespace troupe::bench
