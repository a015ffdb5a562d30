#pragma once

#include <string>

#include "cli/bench/figures.hpp"

// Each returns an <svg> element, or nothing if it has no data. Marks have the class of their
// target's letter, and no plot holds a server's or a user's text.
namespace troupe::bench {

/// The latency at each percentile, with a line for each target.
std::string percentile_plot(const CaseReport& report, const Latency& latency);

/// A bar for each of the first requests of a target's first round.
std::string timeline_plot(const CaseReport& report, std::size_t target);

}  // namespace troupe::bench
