#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "text/grammar/schema/normalizer.hpp"
#include "text/grammar/strings/regex.hpp"

namespace troupe::grammar {
namespace {

NumberShape passing(NumberTest::Kind kind, json::Array operands, bool negated = false) {
  const NumberTest test{kind, std::make_shared<const json::Array>(std::move(operands)), negated};
  return {test.numbers(), {test}};
}

/// An integer past 64 bits has been read as the nearest double, so its last digits are unknown.
bool may_be_rounded(const json::Value& number) {
  const double size = std::abs(number.as_number());
  return !number.is_integer() && size >= 0x1p63 && size < 1e38;
}

std::optional<Shapes> of_type(std::string_view name, int draft) {
  if (name == "string") return Shapes{.strings = {StringSet()}};
  if (name == "object") return Shapes{.objects = {ObjectShape()}};
  if (name == "array") return Shapes{.arrays = {ArrayShape()}};
  if (name == "number") return Shapes{.numbers = {NumberShape()}};
  if (name == "boolean") return Shapes{.true_value = true, .false_value = true};
  if (name == "null") return Shapes{.null = true};
  if (name == "any") return Shapes::all();
  if (name != "integer") return std::nullopt;
  return Shapes{.numbers = {passing(
                    draft <= 4 ? NumberTest::Kind::plain_integer : NumberTest::Kind::integer, {})}};
}

/// For a format of which only some values are written, a pattern that all of them match.
const std::string* wider_pattern(const std::string& format) {
  static const std::unordered_map<std::string, std::string> patterns{
      {"email", "@"},
      {"idn-email", "@"},
      {"idn-hostname", "^[^ /:@]+$"},
      {"regex", ""},
      {"time", "^[0-9]{2}:[0-9]{2}:[0-9]{2}[-+.Zz]"},
      {"date-time", "^[0-9]{4}-[0-9]{2}-[0-9]{2}[Tt ]"}};
  const auto found = patterns.find(format);
  return found == patterns.end() ? nullptr : &found->second;
}

}  // namespace

// Keywords about a type that is already ruled out are not read.
Shapes Normalizer::asserted(const Keywords& keywords, Bound bound) {
  using enum Keyword;
  Shapes shapes = keywords.has(type) ? of_types(keywords, type, bound) : Shapes::all();
  if (keywords.has(enum_)) {
    keywords.array(enum_);
    shapes = keywords.blame(enum_, [&] {
      return intersect(shapes, of_constants(keywords.children(enum_)), context(bound));
    });
  }
  if (keywords.has(const_)) {
    shapes = intersect(shapes, of_constants({keywords.child(const_)}), context(bound));
  }
  if (!keywords.has_any(minimum, max_properties)) return shapes;

  Shapes limits = Shapes::all();
  if (!shapes.numbers.empty()) limits.numbers = asserted_numbers(keywords, bound);
  if (!shapes.strings.empty() || !shapes.listed_strings.empty()) {
    limits.strings = {asserted_strings(keywords, bound)};
  }
  if (!shapes.arrays.empty()) limits.arrays = {asserted_array(keywords)};
  if (!shapes.objects.empty()) limits.objects = {asserted_object(keywords, bound)};
  return intersect(shapes, limits, context(bound));
}

Shapes Normalizer::of_types(const Keywords& keywords, Keyword keyword, Bound bound) {
  Shapes shapes;
  for (const NodeId node : keywords.children(keyword)) {
    const json::Value& name = document_.value(node);
    if (name.is_object() && keywords.value(keyword).is_array()) {  // Draft 3 lists schemas too.
      shapes.add(narrow(Shapes::all(), node, bound));
      continue;
    }
    std::optional<Shapes> named =
        of_type(name.is_string() ? name.as_string() : "", document_.draft());
    if (!named) {
      keywords.refuse(keyword, fmt::format("{} is not one of the types null, boolean, integer, "
                                           "number, string, array and object",
                                           name.is_string() ? "'" + name.as_string() + "'"
                                                            : std::string(name.type_name())));
    }
    shapes.add(std::move(*named));
  }
  shapes.tidy();
  return shapes;
}

Shapes Normalizer::of_constants(const std::vector<NodeId>& values) {
  Shapes shapes;
  json::Array numbers;
  for (const NodeId node : values) {
    const json::Value& value = document_.value(node);
    if (value.is_string()) {
      budget_->spend(value.as_string().size() / 64);
      shapes.listed_strings.emplace_back(value.as_string());
    } else if (value.is_number()) {
      if (may_be_rounded(value)) {
        throw PlacedRefusal(
            fmt::format("the number at {} in an 'enum' or 'const' is past 64 bits, so it cannot be "
                        "written exactly",
                        document_.path(node)));
      }
      numbers.push_back(value);
    } else if (value.is_array()) {
      const auto size = static_cast<std::uint32_t>(value.as_array().size());
      ArrayShape array{.rest = nothing, .counts = {size, size}};
      for (const json::Value& item : value.as_array()) {
        array.prefix.push_back(conditions_.of({Term::Kind::constant, document_.child(node, item)}));
      }
      shapes.arrays.push_back(std::move(array));
    } else if (value.is_object()) {
      ObjectShape object{.every = {{StringSet(), nothing}}};
      for (const json::Member& member : value.as_object()) {
        const Term equal{Term::Kind::constant, document_.child(node, member)};
        object.properties.push_back(
            {member.first, conditions_.of(equal), true, false, {next_rank_++}});
      }
      std::ranges::sort(object.properties, {}, &ObjectShape::Property::name);
      shapes.objects.push_back(std::move(object));
    } else {
      (value.is_null()   ? shapes.null
       : value.as_bool() ? shapes.true_value
                         : shapes.false_value) = true;
    }
  }
  budget_->spend(4 * values.size() + 16 * numbers.size());
  if (!numbers.empty()) shapes.numbers = {passing(NumberTest::Kind::listed, std::move(numbers))};
  shapes.tidy();
  return shapes;
}

/// An enum with a title for each value is written as branches, of which there may be thousands.
std::optional<Shapes> Normalizer::of_constant_branches(const std::vector<NodeId>& branches,
                                                       bool exactly_one) {
  std::vector<NodeId> values;
  std::set<std::variant<std::string_view, double>> seen;
  for (const NodeId branch : branches) {
    if (!document_.value(branch).is_object()) return std::nullopt;
    const Keywords keywords(document_, branch);
    const json::Value& value = keywords.value(Keyword::const_);
    const json::Value& type = keywords.value(Keyword::type);
    const bool type_adds_nothing =
        type.is_null() || type == (value.is_string() ? "string" : "number") ||
        (type == "integer" && value.is_integer() && document_.draft() > 4);
    if (!(value.is_string() || value.is_number()) || !type_adds_nothing ||
        keywords.present().size() != (type.is_null() ? 1 : 2)) {
      return std::nullopt;
    }
    const bool is_new = value.is_string() ? seen.emplace(value.as_string()).second
                                          : seen.emplace(value.as_number()).second;
    if (exactly_one && !is_new) return std::nullopt;
    values.push_back(keywords.child(Keyword::const_));
  }
  return of_constants(values);
}

std::vector<NumberShape> Normalizer::asserted_numbers(const Keywords& keywords, Bound bound) {
  using enum Keyword;
  using Kind = NumberTest::Kind;
  // Until draft 6, the exclusive keywords were flags on the other two.
  const bool open_below = keywords.value(exclusive_minimum) == true;
  const bool open_above = keywords.value(exclusive_maximum) == true;
  std::optional<NumberShape> shape = NumberShape();
  const auto require = [&](Keyword keyword, Kind kind, bool negated) {
    if (!keywords.has(keyword) || !shape) return;
    const bool may_be_flag = keyword == exclusive_minimum || keyword == exclusive_maximum;
    if (may_be_flag && keywords.value(keyword).is_bool()) return;
    json::Value operand = keywords.number(keyword);
    if (may_be_rounded(operand)) {
      if (kind == Kind::multiple) keywords.refuse(keyword, "it is past 64 bits");
      const bool upwards = (bound == Bound::inner) != negated;
      operand = std::nextafter(operand.as_number(), upwards ? HUGE_VAL : -HUGE_VAL);
    }
    if (kind == Kind::multiple && operand.as_number() <= 0) {
      keywords.refuse(keyword, "it must be above 0");
    }
    shape = keywords.blame(keyword, [&] {
      return intersect(*shape, passing(kind, {operand}, negated), context(bound));
    });
  };
  require(minimum, open_below ? Kind::above : Kind::at_least, false);
  require(maximum, open_above ? Kind::at_least : Kind::above, true);
  require(exclusive_minimum, Kind::above, false);
  require(exclusive_maximum, Kind::at_least, true);
  require(multiple_of, Kind::multiple, false);
  require(divisible_by, Kind::multiple, false);
  if (!shape) return {};
  return {std::move(*shape)};
}

const StringSet& Normalizer::pattern(const std::string& regex, Bound bound) {
  budget_->spend(regex.size() / 64);
  auto& known = patterns_[static_cast<std::size_t>(bound)];
  if (const auto found = known.find(regex); found != known.end()) return found->second;
  StringSet texts = bound == Bound::inner ? match_anywhere(regex, *budget_)
                                          : StringSet(may_match_anywhere(regex, *budget_));
  return known.emplace(regex, std::move(texts)).first->second;
}

StringSet Normalizer::asserted_strings(const Keywords& keywords, Bound bound) {
  StringSet strings;
  const auto require = [&](Keyword keyword, const auto& make) {
    strings = keywords.blame(keyword, [&] {
      return is_any(strings) ? StringSet(make()) : intersect(strings, make(), *budget_);
    });
  };
  if (keywords.has(Keyword::pattern)) {
    require(Keyword::pattern, [&] { return pattern(keywords.string(Keyword::pattern), bound); });
  }
  if (options_.formats_bind && keywords.value(Keyword::format).is_string()) {
    const std::string& format = keywords.string(Keyword::format);
    if (const std::string* wider = bound == Bound::outer ? wider_pattern(format) : nullptr) {
      require(Keyword::format, [&] { return pattern(*wider, bound); });
    } else if (const auto known = match_format(format)) {
      require(Keyword::format, [&] { return *known; });
    }
  }
  const Counts lengths = keywords.counts(Keyword::min_length, Keyword::max_length);
  if (lengths != Counts{}) {
    require(keywords.has(Keyword::min_length) ? Keyword::min_length : Keyword::max_length,
            [&] { return StringSet(any_text(), lengths, *budget_); });
  }
  return strings;
}

ArrayShape Normalizer::asserted_array(const Keywords& keywords) {
  using enum Keyword;
  ArrayShape array{.counts = keywords.counts(min_items, max_items)};
  const bool old_tuple = keywords.value(items).is_array();
  if (old_tuple && keywords.has(prefix_items)) {
    keywords.refuse(items, "beside 'prefixItems' it must be one schema");
  }
  // Other later keywords only narrow an older draft's schema, but these two would widen it.
  if (document_.draft() <= 7 && keywords.has(prefix_items) && keywords.has(items)) {
    keywords.refuse(prefix_items,
                    "in this '$schema', 'items' covers the same items; name a later draft");
  }
  if (document_.draft() <= 7 && keywords.has(contains) && keywords.value(min_contains) == 0) {
    keywords.refuse(min_contains,
                    "in this '$schema', 'contains' always needs an item; name a later draft");
  }
  if (const Keyword tuple = old_tuple ? items : prefix_items; keywords.has(tuple)) {
    keywords.array(tuple);
    for (const NodeId item : keywords.children(tuple)) array.prefix.push_back(condition_of(item));
    array.evaluated = static_cast<std::uint32_t>(array.prefix.size());
  }
  if (const Keyword rest = old_tuple ? additional_items : items; keywords.has(rest)) {
    array.rest = condition_of(keywords.child(rest));
    array.evaluated = unlimited;
  }
  if (keywords.flag(unique_items)) array.unique = keywords.node();
  if (keywords.has(contains)) {
    const Counts counts = keywords.counts(min_contains, max_contains, {1, unlimited});
    if (counts.empty()) {
      array.counts = counts;
    } else if (counts != Counts{}) {
      array.contains.push_back({condition_of(keywords.child(contains)), counts});
    }
  }
  return array;
}

}  // namespace troupe::grammar
