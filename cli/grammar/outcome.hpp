#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/grammar/cases.hpp"

namespace troupe::cli {

/// What became of one case.
struct CheckOutcome {
  std::optional<std::string> error;
  std::vector<bool> accepted;  // One for each instance; none is accepted after an error.
  double compile_us = 0;       // Up to the first mask, or to the refusal.
  std::vector<double> mask_us;
  std::vector<double> accept_us;
};

/// The case's line of output, with its newline.
std::string outcome_line(const SchemaCase& entry, const CheckOutcome& outcome);

class CheckSummary {
 public:
  void add(const SchemaCase& entry, const CheckOutcome& outcome);
  std::string text() const;

 private:
  int schemas_ = 0;
  int passed_ = 0;
  int refused_ = 0;
  int instances_ = 0;
  int accepted_ = 0;
  int valid_rejected_ = 0;
  int invalid_accepted_ = 0;
  std::vector<double> first_mask_us_;
  std::vector<double> mask_us_;
  std::vector<double> accept_us_;
};

}  // namespace troupe::cli
