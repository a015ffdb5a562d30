#include <algorithm>

#include "text/template/access.hpp"
#include "text/template/builtins.hpp"
#include "text/template/characters.hpp"
#include "text/template/format.hpp"
#include "text/template/operators.hpp"
#include "text/template/strings.hpp"

namespace troupe::jinja {
namespace {

Value unsupported(const Value&, const Arguments& arguments) {
  fail_unsupported("method", arguments.callee);
}

template <Text (*change)(const Text&)>
Value changed(const Value& subject, const Arguments& arguments) {
  expect_no_arguments(arguments);
  return change(subject.as_text());
}

Text title_words(const Text& text) {
  return title(text, [](char32_t code) { return !is_upper(code) && !is_lower(code); });
}

template <Side side>
Value stripped(const Value& subject, const Arguments& arguments) {
  return strip(subject.as_text(), Parameters(arguments, {"chars"}).get(0), side);
}

template <Side from>
Value pieces(const Value& subject, const Arguments& arguments) {
  const Parameters given(arguments, {"sep", "maxsplit"});
  return Value::list(split(subject.as_text(), given.get(0), given.integer(1, -1), from));
}

Value lines(const Value& subject, const Arguments& arguments) {
  return Value::list(split_lines(subject.as_text(), Parameters(arguments, {"keepends"}).flag(0)));
}

template <Side from>
Value partition(const Value& subject, const Arguments& arguments) {
  const Text& text = subject.as_text();
  Items parts = split(text, Parameters(arguments, {"sep"})[0].as_text(), 1, from);
  if (parts.size() == 1) parts.insert(from == Side::left ? parts.end() : parts.begin(), Text());
  const Text separator =
      text.slice(parts[0].as_text().size(), text.size() - parts[1].as_text().size());
  return Value::list({parts[0], separator, parts[1]}, ListKind::tuple);
}

Value replaced(const Value& subject, const Arguments& arguments) {
  const Parameters given(arguments, {"old", "new", "count"});
  return replace(subject.as_text(), given[0].as_text(), given[1].as_text(), given.integer(2, -1));
}

bool has_affix(const Text& text, const Text& affix, Side side) {
  Budget::spend_on_copy(affix.size());
  return side == Side::left ? text.view().starts_with(affix.view())
                            : text.view().ends_with(affix.view());
}

/// What the optional `start` and `end` after a method's first argument leave of its subject.
Text window(const Value& subject, const Parameters& given) {
  if (given.get(1).is_none() && given.get(2).is_none()) return subject.as_text();
  return get_slice(subject, given.get(1), given.get(2), {}).as_text();
}

template <Side side>
Value tests_affix(const Value& subject, const Arguments& arguments) {
  const Parameters given(arguments, {"affix", "start", "end"});
  const Text text = window(subject, given);
  const auto matches = [&](const Value& affix) { return has_affix(text, affix.as_text(), side); };
  if (!given[0].is_list(ListKind::tuple)) return Value::boolean(matches(given[0]));
  return Value::boolean(std::ranges::any_of(given[0].as_list().items, matches));
}

template <Side side>
Value without_affix(const Value& subject, const Arguments& arguments) {
  const Text& text = subject.as_text();
  const Text affix = Parameters(arguments, {"affix"})[0].as_text();
  if (!has_affix(text, affix, side)) return text;
  return side == Side::left ? text.slice(affix.size()) : text.slice(0, text.size() - affix.size());
}

template <Side from, bool must_exist>
Value place_of(const Value& subject, const Arguments& arguments) {
  const Parameters given(arguments, {"sub", "start", "end"});
  const Text text = window(subject, given);
  const std::string_view part = given[0].as_text().view();
  const std::size_t offset =
      from == Side::left ? find(text.view(), part) : find_last(text.view(), part);
  if (offset == std::string_view::npos && must_exist) fail("the substring was not found");
  if (offset == std::string_view::npos) return Value::integer(-1);
  const Value skipped = get_slice(subject, {}, Value::integer(given.integer(1, 0)), {});
  return Value::integer(length(skipped) + length(text.slice(0, offset)));
}

Value count_parts(const Value& subject, const Arguments& arguments) {
  const Parameters given(arguments, {"sub", "start", "end"});
  const Text text = window(subject, given);
  if (given[0].as_text().empty()) return Value::integer(length(text) + 1);
  return Value::integer(std::ssize(split(text, given[0], -1, Side::left)) - 1);
}

Value joined(const Value& subject, const Arguments& arguments) {
  const Value parts = iterate(Parameters(arguments, {"iterable"})[0]);
  Budget::spend(length(parts));
  Text out;
  for (const Value& part : parts.as_list().items) {
    if (&part != parts.as_list().items.data()) out.append(subject.as_text());
    out.append(part.as_text());
  }
  return out;
}

Value formatted(const Value& subject, const Arguments& arguments) {
  return format_braces(subject.as_text(), arguments);
}

template <Side side>
Value padded(const Value& subject, const Arguments& arguments) {
  const Parameters given(arguments, {"width", "fillchar"});
  return pad(subject.as_text(), given[0].as_integer(), given.get(1, Text(" ")).as_text(), side);
}

Value zero_filled(const Value& subject, const Arguments& arguments) {
  const Text& text = subject.as_text();
  const std::int64_t width =
      std::max<std::int64_t>(Parameters(arguments, {"width"})[0].as_integer(), 0);
  const int sign_size = text.view().starts_with('-') || text.view().starts_with('+') ? 1 : 0;
  Text out = text.slice(0, sign_size);
  out.append(pad(text.slice(sign_size), width - sign_size, Text("0"), Side::left));
  return out;
}

std::size_t count_characters(const Value& subject, bool (*matches)(char32_t)) {
  const std::string_view bytes = subject.as_text().view();
  Budget::spend_on_scan(bytes.size());
  std::size_t count = 0;
  for (std::size_t offset = 0; offset < bytes.size(); ++offset) {
    if (starts_character(bytes[offset]) && matches(character_at(bytes, offset).code)) ++count;
  }
  return count;
}

template <bool (*matches)(char32_t)>
Value is_all(const Value& subject, const Arguments& arguments) {
  expect_no_arguments(arguments);
  return Value::boolean(subject.is_true() &&
                        count_characters(subject, matches) == subject.as_text().length());
}

template <bool (*wanted)(char32_t), bool (*unwanted)(char32_t)>
Value is_in_case(const Value& subject, const Arguments& arguments) {
  expect_no_arguments(arguments);
  return Value::boolean(count_characters(subject, wanted) > 0 &&
                        count_characters(subject, unwanted) == 0);
}

Value is_ascii(const Value& subject, const Arguments& arguments) {
  expect_no_arguments(arguments);
  return Value::boolean(subject.as_text().length() == subject.as_text().size());
}

Value get(const Value& subject, const Arguments& arguments) {
  const Parameters given(arguments, {"key", "default"});
  const Value* member = subject.as_dict().find(given[0]);
  return member != nullptr ? *member : given.get(1);
}

Value pairs(const Value& subject, const Arguments& arguments) {
  expect_no_arguments(arguments);
  return Value::list(pairs_of(subject.as_dict()), ListKind::view);
}

template <Value Dict::Member::* half>
Value halves(const Value& subject, const Arguments& arguments) {
  expect_no_arguments(arguments);
  Items items;
  for (const Dict::Member& member : subject.as_dict().members()) items.push_back(member.*half);
  return Value::list(std::move(items), ListKind::view);
}

/// Nothing can change a list or a mapping, so each is its own copy.
Value copy(const Value& subject, const Arguments& arguments) {
  expect_no_arguments(arguments);
  return subject;
}

Value count_items(const Value& subject, const Arguments& arguments) {
  const Value wanted = Parameters(arguments, {"value"})[0];
  return Value::integer(std::ranges::count_if(
      subject.as_list().items, [&](const Value& item) { return equal(item, wanted); }));
}

Value index_of_item(const Value& subject, const Arguments& arguments) {
  const Value wanted = Parameters(arguments, {"value"})[0];
  const Items& items = subject.as_list().items;
  const auto place =
      std::ranges::find_if(items, [&](const Value& item) { return equal(item, wanted); });
  if (place == items.end()) fail("the item is not in the list");
  return Value::integer(place - items.begin());
}

Value cycle(const Value& subject, const Arguments& arguments) {
  if (arguments.positional.empty()) fail("'cycle' needs something to cycle through");
  return arguments.positional[subject.as_loop().index % arguments.positional.size()];
}

constexpr NamedBuiltin text_methods[] = {
    {"startswith", tests_affix<Side::left>},
    {"endswith", tests_affix<Side::right>},
    {"strip", stripped<Side::both>},
    {"lstrip", stripped<Side::left>},
    {"rstrip", stripped<Side::right>},
    {"split", pieces<Side::left>},
    {"rsplit", pieces<Side::right>},
    {"splitlines", lines},
    {"partition", partition<Side::left>},
    {"rpartition", partition<Side::right>},
    {"replace", replaced},
    {"removeprefix", without_affix<Side::left>},
    {"removesuffix", without_affix<Side::right>},
    {"find", place_of<Side::left, false>},
    {"rfind", place_of<Side::right, false>},
    {"index", place_of<Side::left, true>},
    {"rindex", place_of<Side::right, true>},
    {"count", count_parts},
    {"join", joined},
    {"format", formatted},
    {"lower", changed<lower>},
    {"upper", changed<upper>},
    {"capitalize", changed<capitalize>},
    {"title", changed<title_words>},
    {"center", padded<Side::both>},
    {"ljust", padded<Side::right>},
    {"rjust", padded<Side::left>},
    {"zfill", zero_filled},
    {"isalnum", is_all<is_alphanumeric>},
    {"isalpha", is_all<is_letter>},
    {"isascii", is_ascii},
    {"isdecimal", is_all<is_decimal>},
    {"isdigit", is_all<is_decimal>},
    {"isspace", is_all<is_space>},
    {"islower", is_in_case<is_lower, is_upper>},
    {"isupper", is_in_case<is_upper, is_lower>},
    {"casefold", unsupported},
    {"encode", unsupported},
    {"expandtabs", unsupported},
    {"format_map", unsupported},
    {"isidentifier", unsupported},
    {"isnumeric", unsupported},
    {"isprintable", unsupported},
    {"istitle", unsupported},
    {"maketrans", unsupported},
    {"swapcase", unsupported},
    {"translate", unsupported},
};

// Null marks a method that would change its subject.
constexpr NamedBuiltin dict_methods[] = {
    {"get", get},
    {"items", pairs},
    {"keys", halves<&Dict::Member::first>},
    {"values", halves<&Dict::Member::second>},
    {"copy", copy},
    {"fromkeys", unsupported},
    {"clear", nullptr},
    {"pop", nullptr},
    {"popitem", nullptr},
    {"setdefault", nullptr},
    {"update", nullptr},
};

constexpr NamedBuiltin list_methods[] = {
    {"count", count_items}, {"index", index_of_item}, {"copy", copy}};

constexpr NamedBuiltin loop_methods[] = {{"cycle", cycle}, {"changed", unsupported}};

std::span<const NamedBuiltin> methods_of(const Value& subject) {
  if (subject.is_dict()) return dict_methods;
  if (subject.is_text()) return text_methods;
  if (subject.is_indexed()) return list_methods;
  if (subject.type() == Value::Type::loop) return loop_methods;
  return {};
}

}  // namespace

std::optional<Value> find_method(const Value& subject, const Text& name) {
  const NamedBuiltin* entry = find_in(methods_of(subject), name.view());
  if (entry == nullptr) return std::nullopt;
  if (entry->builtin == nullptr) return Value::undefined(name);
  return Value::function({.name = entry->name, .builtin = entry->builtin, .subject = subject});
}

}  // namespace troupe::jinja
