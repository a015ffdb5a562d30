#pragma once

#include <array>
#include <optional>
#include <vector>

#include "text/grammar/numbers/decimal.hpp"
#include "text/grammar/refusal.hpp"

namespace troupe::grammar::numbers {

/// 15, 1.5 and 1.5e1. Readers keep the first exact and round the others, so their bounds differ.
enum Form { whole_form, fraction_form, exponent_form };
inline constexpr std::array all_forms{whole_form, fraction_form, exponent_form};

inline constexpr Magnitude least_double{-324, 5 * ten_to[max_digits - 1]};
inline constexpr Magnitude greatest_double{308, 17976931348623157 * ten_to[max_digits - 17]};

/// With both its ends, and without zero.
struct Range {
  Magnitude low;
  Magnitude high;

  bool operator==(const Range&) const = default;
};

/// Ascending and apart.
using Ranges = std::vector<Range>;

/// The ranges of one sign, by form.
using Side = std::array<Ranges, all_forms.size()>;

Ranges overlap(const Ranges& left, const Ranges& right);

/// What a schema demands of a number.
struct Conditions {
  std::array<Side, 2> sides;  // Positive, then negative.
  bool zero = false;
  bool plain = false;   // Only the whole form.
  bool listed = false;  // Every range is one number.
  std::optional<Step> step;
  std::vector<Step> avoided_steps;
};

/// The first significant digits of a number.
struct Lead {
  Digits digits = 0;
  int count = 0;
};

/// Finds the numbers that meet some conditions and can be written.
class Members {
 public:
  /// Throws Refusal.
  explicit Members(const Conditions& conditions);

  bool has_zero(Form form) const;
  bool has_any(Form form, bool negative) const { return !sides_[negative][form].empty(); }
  bool symmetric() const { return symmetric_; }

  struct Search {
    Form form = whole_form;
    bool negative = false;
    Lead lead;
    int first_decade = least_double.decade;
    int last_decade = greatest_double.decade;
    int digits_owed = 0;  // There must be room for as many more.
    bool ended = false;   // No more digits follow.
  };
  /// Whether a member other than zero starts with the lead, in one of the decades.
  bool reaches(const Search& search) const;

  /// The least lead of as many digits whose continuations are members just when this one's are.
  /// `scale` is the lowest power of ten that its last digit can stand for, unless an exponent can
  /// still follow.
  Digits least_alike(bool negative, Lead lead, std::optional<int> scale) const;

  std::uint32_t count_up_to(std::uint32_t limit, CompileBudget& budget) const;
  std::size_t bytes() const;

 private:
  /// How many significant digits there is room for.
  int width(Form form, int decade) const;
  /// The least multiple of the step, and of no avoided one, in `width` digits. Or 0.
  Digits first_on_grid(int decade, int width, Digits low, Digits high) const;
  Digits first_in_decade(const Ranges& ranges, int decade, int width, Digits low,
                         Digits high) const;
  std::optional<Magnitude> first_from(bool negative, Magnitude start) const;
  Ranges inhabited(const Ranges& ranges, Form form, const Magnitude& greatest) const;
  void find_cuts();

  std::array<Side, 2> sides_;  // Every range holds a member.
  bool zero_;
  bool plain_;
  bool symmetric_ = false;
  std::optional<Step> step_;
  std::vector<Step> avoided_steps_;
  int rounded_width_ = max_digits;

  // Of all steps, avoided or not.
  std::uint64_t common_factor_ = 1;
  std::optional<int> greatest_exponent_;

  /// The digits at which a range starts or has just ended, in any decade: by sign, and then
  /// without and with those of the exponent form.
  std::array<std::array<std::vector<Digits>, 2>, 2> cuts_;
};

}  // namespace troupe::grammar::numbers
