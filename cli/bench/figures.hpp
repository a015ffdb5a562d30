#pragma once

#include <array>
#include <string>
#include <vector>

#include "cli/bench/report.hpp"

// What every form of the report says, and in which order.
namespace troupe::bench {

struct Latency {
  const char* key;
  const char* label;
  Distribution Summary::* values;
};

inline constexpr std::array<Latency, 4> latencies{{
    {"ttft_ms", "First token (TTFT)", &Summary::ttft_ms},
    {"tpot_ms", "Rest tokens (TPOT)", &Summary::tpot_ms},
    {"gap_ms", "Inter-token gap", &Summary::gap_ms},
    {"total_ms", "Total", &Summary::total_ms},
}};

struct Figure {
  const char* key;
  const char* label;
  std::optional<double> value;
  bool is_count = false;
};

std::vector<Figure> statistics_of(const Distribution& values);
std::vector<Figure> totals_of(const Result& result);

/// None when either is missing, or `a` is zero.
std::optional<double> ratio(std::optional<double> b, std::optional<double> a);

/// The first row is the heading, and the first column the label.
using Table = std::vector<std::vector<std::string>>;
Table latency_table(const CaseReport& report);
Table totals_table(const CaseReport& report);

/// Failures, and whatever else a reader needs in order to trust the figures.
std::vector<std::string> notes_of(const Case& asked, const Result& result);
/// Those of every target, each with its letter if there are two.
std::vector<std::string> notes_of(const CaseReport& report);

/// A line for each target, and one if the run was interrupted.
std::vector<std::string> heading_of(const Report& report);

const char* name_of(Api api);

struct Definition {
  std::string term;
  std::string meaning;
};
std::vector<Definition> definitions_of(const Report& report);

}  // namespace troupe::bench
