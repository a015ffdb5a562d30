#pragma once

#include <array>
#include <string>

#include "cli/bench/figures.hpp"
#include "cli/bench/limits.hpp"

// Each plot is an <svg> element that needs no style sheet, or nothing if it has no data. None holds
// a server's or a user's text.
namespace troupe::bench {

inline constexpr std::array<const char*, max_targets> target_colours{"#0b62c4", "#c76a00"};

/// The latency at each percentile, with a line for each target; the second is dashed.
std::string percentile_plot(const CaseReport& report, const Latency& latency);

/// A bar for each of a target's first requests, with its rounds laid end to end.
std::string timeline_plot(const CaseReport& report, std::size_t target);

}  // namespace troupe::bench
