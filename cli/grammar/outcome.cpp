#include "cli/grammar/outcome.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "text/json/writer.hpp"

namespace troupe::cli {
namespace {

std::string times_line(std::string_view title, std::vector<double> times_us) {
  if (times_us.empty()) return "";
  std::ranges::sort(times_us);
  const std::size_t count = times_us.size();
  const auto percentile = [&](std::size_t share) { return times_us[(count * share - 1) / 100]; };
  const double mean = std::accumulate(times_us.begin(), times_us.end(), 0.0) / count;
  return fmt::format("{} ({}): mean {:.1f} us, p50 {:.1f} us, p99 {:.1f} us, max {:.1f} us\n",
                     title, count, mean, percentile(50), percentile(99), times_us.back());
}

}  // namespace

std::string outcome_line(const SchemaCase& entry, const CheckOutcome& outcome) {
  std::string accepted;
  for (const bool one : outcome.accepted) {
    accepted += fmt::format("{}{}", accepted.empty() ? "" : ",", one);
  }
  std::string times;
  for (const double us : outcome.mask_us) {
    times += fmt::format("{}{:.3f}", times.empty() ? "" : ",", us);
  }
  return fmt::format(R"({{"id":{},"error":{},"accepted":[{}],"compile_us":{:.3f},"mask_us":[{}]}})"
                     "\n",
                     entry.id, outcome.error ? json::dump(*outcome.error) : "null", accepted,
                     outcome.compile_us, times);
}

void CheckSummary::add(const SchemaCase& entry, const CheckOutcome& outcome) {
  ++schemas_;
  if (outcome.error) {
    ++refused_;
    return;
  }
  bool passed = true;
  for (std::size_t i = 0; i < entry.instances.size(); ++i) {
    const bool accepted = outcome.accepted[i];
    ++instances_;
    accepted_ += accepted;
    if (entry.instances[i].valid.value_or(accepted) == accepted) continue;
    ++(accepted ? invalid_accepted_ : valid_rejected_);
    passed = false;
  }
  passed_ += passed;
  first_mask_us_.push_back(outcome.compile_us);
  mask_us_.insert(mask_us_.end(), outcome.mask_us.begin(), outcome.mask_us.end());
  accept_us_.insert(accept_us_.end(), outcome.accept_us.begin(), outcome.accept_us.end());
}

std::string CheckSummary::text() const {
  return fmt::format(
      "Schemas ({}): {} passed ({:.1f}%), {} refused, {} failed\n"
      "Instances ({}): {} accepted; {} valid rejected, {} invalid accepted\n{}{}{}",
      schemas_, passed_, 100.0 * passed_ / std::max(schemas_, 1), refused_,
      schemas_ - passed_ - refused_, instances_, accepted_, valid_rejected_, invalid_accepted_,
      times_line("First masks", first_mask_us_), times_line("Masks", mask_us_),
      times_line("Tokens taken", accept_us_));
}

}  // namespace troupe::cli
