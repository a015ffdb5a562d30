#include "text/grammar/numbers/members.hpp"

#include <algorithm>

namespace troupe::grammar::numbers {
namespace {

constexpr Digits lowest_digits = ten_to[max_digits - 1];
constexpr Digits highest_digits = ten_to[max_digits] - 1;

/// A double tells apart all numbers of this many digits, and holds every integer up to this one.
constexpr int faithful_digits = 15;
constexpr Magnitude greatest_faithful{15, (Digits{1} << 53) * ten_to[max_digits - 16]};

Digits divide_up(Digits value, Digits divisor) {
  return (value + divisor - 1) / divisor;
}

Range writable(Form form) {
  if (form == whole_form) return {{0, lowest_digits}, {max_digits - 1, highest_digits}};
  if (form == exponent_form) return {least_double, greatest_double};
  return {{1 - max_digits, lowest_digits}, {max_digits - 2, highest_digits}};
}

Ranges::const_iterator first_reaching(const Ranges& ranges, const Magnitude& size) {
  return std::partition_point(ranges.begin(), ranges.end(),
                              [&](const Range& range) { return range.high < size; });
}

Digits low_in(const Range& range, int decade) {
  return range.low.decade == decade ? range.low.digits : lowest_digits;
}

Digits high_in(const Range& range, int decade) {
  return range.high.decade == decade ? range.high.digits : highest_digits;
}

}  // namespace

Ranges overlap(const Ranges& left, const Ranges& right) {
  Ranges shared;
  for (auto one = left.begin(), other = right.begin(); one != left.end() && other != right.end();) {
    const Range range{std::max(one->low, other->low), std::min(one->high, other->high)};
    if (range.low <= range.high) shared.push_back(range);
    ++(one->high < other->high ? one : other);
  }
  return shared;
}

Members::Members(const Conditions& conditions)
    : zero_(conditions.zero && conditions.avoided_steps.empty()),
      plain_(conditions.plain),
      step_(conditions.step),
      avoided_steps_(conditions.avoided_steps) {
  std::vector<Step> steps = avoided_steps_;
  if (step_) steps.push_back(*step_);
  for (const Step& step : steps) {
    common_factor_ = common_multiple(common_factor_, step.factor);
    greatest_exponent_ = std::max(greatest_exponent_.value_or(step.exponent), step.exponent);
  }

  // Rounding must not change what divides a number. A listed one is the schema's own double.
  const bool integral = step_ && step_->exponent >= 0;
  const bool avoids = !avoided_steps_.empty() && !conditions.listed;
  const bool divides = integral && *step_ != Step{} && step_->exponent < 16 && !conditions.listed;
  if (avoids) rounded_width_ = faithful_digits;
  const Magnitude& greatest = avoids || divides ? greatest_faithful : greatest_double;

  for (const bool negative : {false, true}) {
    const Side& wanted = conditions.sides[negative];
    Side& side = sides_[negative];
    side[whole_form] = inhabited(wanted[whole_form], whole_form, greatest_double);
    if (plain_) continue;
    side[fraction_form] = inhabited(wanted[fraction_form], fraction_form, greatest);
    // With exponents, a model that wants 3.5 for an integer would be led on to 3.5e1.
    if (!integral || conditions.listed ||
        (side[whole_form].empty() && side[fraction_form].empty())) {
      side[exponent_form] = inhabited(wanted[exponent_form], exponent_form, greatest);
    }
  }
  symmetric_ = sides_[0] == sides_[1];
  find_cuts();
}

Ranges Members::inhabited(const Ranges& ranges, Form form, const Magnitude& greatest) const {
  Range bounds = writable(form);
  bounds.high = std::min(bounds.high, greatest);
  if (step_) bounds.low = std::max(bounds.low, {step_->exponent, lowest_digits});
  if (bounds.high < bounds.low) return {};
  Ranges kept = overlap(ranges, {bounds});
  std::erase_if(kept, [&](const Range& range) {
    for (int decade = range.high.decade; decade >= range.low.decade; --decade) {
      const int digits = width(form, decade);
      if (digits == 0) continue;
      if (first_on_grid(decade, digits, low_in(range, decade), high_in(range, decade)))
        return false;
    }
    return true;
  });
  return kept;
}

void Members::find_cuts() {
  for (const bool negative : {false, true}) {
    const Side& side = sides_[negative];
    auto& [without_exponent, with_exponent] = cuts_[negative];
    const auto add = [](std::vector<Digits>& cuts, const Ranges& ranges) {
      for (const Range& range : ranges) {
        if (range.low.digits != lowest_digits) cuts.push_back(range.low.digits);
        if (range.high.digits != highest_digits) cuts.push_back(range.high.digits + 1);
      }
      std::sort(cuts.begin(), cuts.end());
      cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());
    };
    add(without_exponent, side[whole_form]);
    if (side[fraction_form] != side[whole_form]) add(without_exponent, side[fraction_form]);
    if (side[exponent_form].empty()) continue;
    with_exponent = without_exponent;
    add(with_exponent, side[exponent_form]);
  }
}

bool Members::has_zero(Form form) const {
  return zero_ && (form == whole_form || (form == fraction_form && !plain_));
}

int Members::width(Form form, int decade) const {
  if (form == whole_form) return decade + 1;
  if (form == exponent_form) return rounded_width_;
  if (decade < 0) return std::min(rounded_width_, max_digits + decade);
  return decade + 1 < rounded_width_ ? rounded_width_ : 0;
}

Digits Members::first_on_grid(int decade, int width, Digits low, Digits high) const {
  const Digits padding = ten_to[max_digits - width];
  const int scale = decade + 1 - width;
  const Digits period = step_ ? step_->period(scale) : 1;
  if (period == 0 || period >= ten_to[width]) return 0;
  for (const Step& avoided : avoided_steps_) {
    const Digits other = avoided.period(scale);
    if (other != 0 && period % other == 0) return 0;
  }
  // No avoided step takes every multiple, so one that they all miss comes soon.
  const Digits stride = period * padding;
  for (Digits digits = divide_up(low, stride) * stride; digits <= high; digits += stride) {
    const auto takes = [&](const Step& avoided) {
      const Digits other = avoided.period(scale);
      return other != 0 && digits / padding % other == 0;
    };
    if (std::none_of(avoided_steps_.begin(), avoided_steps_.end(), takes)) return digits;
  }
  return 0;
}

Digits Members::first_in_decade(const Ranges& ranges, int decade, int width, Digits low,
                                Digits high) const {
  for (auto range = first_reaching(ranges, {decade, low});
       range != ranges.end() && range->low <= Magnitude{decade, high}; ++range) {
    const Digits found = first_on_grid(decade, width, std::max(low, low_in(*range, decade)),
                                       std::min(high, high_in(*range, decade)));
    if (found != 0) return found;
  }
  return 0;
}

bool Members::reaches(const Search& search) const {
  const Ranges& ranges = sides_[search.negative][search.form];
  const Lead& lead = search.lead;
  if (ranges.empty() || lead.count > max_digits) return false;
  const Digits padding = ten_to[max_digits - lead.count];
  const Digits low = std::max(lead.digits * padding, lowest_digits);
  const Digits high = search.ended ? low : (lead.digits + 1) * padding - 1;
  // From the top, where a step has the most multiples.
  auto end = ranges.end();
  for (int decade = search.last_decade;; --decade) {
    end = std::partition_point(ranges.begin(), end,
                               [&](const Range& range) { return range.low.decade <= decade; });
    if (end == ranges.begin()) return false;
    decade = std::min(decade, end[-1].high.decade);
    if (decade < search.first_decade) return false;
    const int digits = width(search.form, decade);
    if (digits >= std::max(1, lead.count + search.digits_owed) &&
        first_in_decade(ranges, decade, digits, low, high) != 0) {
      return true;
    }
  }
}

Digits Members::least_alike(bool negative, Lead lead, std::optional<int> scale) const {
  const std::vector<Digits>& cuts = cuts_[negative][!scale];
  const Digits padding = ten_to[max_digits - lead.count];
  const auto above = std::lower_bound(cuts.begin(), cuts.end(), (lead.digits + 1) * padding);
  const Digits least =
      above == cuts.begin() ? ten_to[lead.count - 1] : divide_up(above[-1], padding);
  if (least >= lead.digits) return lead.digits;
  if (!greatest_exponent_) return least;

  // A step sees only the zeros at the end, as far as it reaches, and the remainder before them.
  const int zeros_seen = scale ? *greatest_exponent_ - *scale : max_digits;
  int zeros = 0;
  Digits head = lead.digits;
  for (; zeros < zeros_seen && head % 10 == 0; head /= 10) ++zeros;
  Digits alike = head - (head - divide_up(least, ten_to[zeros])) / common_factor_ * common_factor_;
  while (zeros < zeros_seen && alike % 10 == 0) alike += common_factor_;
  return alike * ten_to[zeros];
}

std::optional<Magnitude> Members::first_from(bool negative, Magnitude start) const {
  std::optional<Magnitude> first;
  for (const Form form : all_forms) {
    const Ranges& ranges = sides_[negative][form];
    for (Magnitude from = start; !first || from < *first; from = {from.decade + 1, lowest_digits}) {
      const auto range = first_reaching(ranges, from);
      if (range == ranges.end()) break;
      from = std::max(from, range->low);
      const int digits = width(form, from.decade);
      if (digits == 0) continue;
      const Magnitude found{
          from.decade, first_in_decade(ranges, from.decade, digits, from.digits, highest_digits)};
      if (found.digits != 0 && (!first || found < *first)) first = found;
    }
  }
  return first;
}

std::uint32_t Members::count_up_to(std::uint32_t limit, CompileBudget& budget) const {
  std::uint32_t count = zero_ ? 1 : 0;
  for (const bool negative : {false, true}) {
    double last = 0;
    for (Magnitude start = least_double; count < limit;) {
      budget.spend(16);
      const std::optional<Magnitude> member = first_from(negative, start);
      if (!member) break;
      start = {member->decade, member->digits + 1};
      const double value = nearest_double(*member);
      if (value == last) {
        budget.spend(64);
        start = std::max(start, rounding_edge(value));
      } else {
        ++count;
      }
      last = value;
    }
  }
  return std::min(count, limit);
}

std::size_t Members::bytes() const {
  std::size_t total = avoided_steps_.capacity() * sizeof(Step);
  for (const bool negative : {false, true}) {
    for (const Ranges& ranges : sides_[negative]) total += ranges.capacity() * sizeof(Range);
    for (const auto& cuts : cuts_[negative]) total += cuts.capacity() * sizeof(Digits);
  }
  return total;
}

}  // namespace troupe::grammar::numbers
