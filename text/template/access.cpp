#include "text/template/access.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "text/template/builtins.hpp"
#include "text/template/characters.hpp"

namespace troupe::jinja {
namespace {

Value loop_attribute(Loop& loop, const Text& attribute) {
  const std::string_view name = attribute.view();
  const std::size_t index = loop.index;
  const auto count = [](std::size_t number) {
    return Value::integer(static_cast<std::int64_t>(number));
  };
  if (name == "index0") return count(index);
  if (name == "index") return count(index + 1);
  if (name == "first") return Value::boolean(index == 0);
  if (name == "last") return Value::boolean(loop.item(index + 1) == nullptr);
  if (name == "length") return count(loop.length());
  if (name == "revindex") return count(loop.length() - index);
  if (name == "revindex0") return count(loop.length() - index - 1);
  if (name == "depth") return count(1);
  if (name == "depth0") return count(0);
  const Value* item = nullptr;
  if (name == "nextitem") {
    item = loop.item(index + 1);
  } else if (name == "previtem" && index > 0) {
    item = loop.item(index - 1);
  }
  return item != nullptr ? *item : Value::undefined(attribute);
}

Value member_or_undefined(const Dict& dict, const Text& name) {
  const Value* member = dict.find(name.view());
  return member != nullptr ? *member : Value::undefined(name);
}

/// The places that a slice visits.
struct Stride {
  std::int64_t first;
  std::int64_t step;
  std::int64_t count;
};

Stride resolve_slice(std::int64_t size, const Value& start, const Value& stop,
                     const Value& stride) {
  const std::int64_t step =
      stride.is_none() ? 1 : std::clamp(stride.as_integer(), -size - 1, size + 1);
  if (step == 0) fail("a slice's step cannot be zero");
  const std::int64_t lowest = step > 0 ? 0 : -1;
  const std::int64_t highest = lowest + size;
  const auto bound = [&](const Value& given, std::int64_t absent) {
    if (given.is_none()) return absent;
    const std::int64_t place = given.as_integer();
    return std::clamp(place < 0 ? place + size : place, lowest, highest);
  };
  const std::int64_t first = bound(start, step > 0 ? lowest : highest);
  const std::int64_t span =
      (bound(stop, step > 0 ? highest : lowest) - first) * (step > 0 ? 1 : -1);
  return {first, step, span <= 0 ? 0 : (span - 1) / std::abs(step) + 1};
}

Items characters_of(const Text& text) {
  check_list_size(text.length());
  Items items;
  for (std::size_t offset = 0; offset < text.size();) {
    const std::size_t end = offset + character_at(text.view(), offset).size;
    items.emplace_back(text.slice(offset, end));
    offset = end;
  }
  return items;
}

}  // namespace

Value get_attribute(const Value& subject, const Text& name) {
  if (subject.is_undefined()) {
    fail(fmt::format("cannot read '{}' of {}", name.view(), subject.description()));
  }
  if (std::optional<Value> method = find_method(subject, name)) return *std::move(method);
  switch (subject.type()) {
    case Value::Type::dict:
      return member_or_undefined(subject.as_dict(), name);
    case Value::Type::name_space:
      return member_or_undefined(subject.as_namespace(), name);
    case Value::Type::loop:
      return loop_attribute(subject.as_loop(), name);
    default:
      return Value::undefined(name);
  }
}

Value get_item(const Value& subject, const Value& key) {
  if (subject.is_dict()) {
    if (const Value* member = subject.as_dict().find(key)) return *member;
  }
  if (key.is_text()) return get_attribute(subject, key.as_text());
  if (subject.is_undefined()) fail(fmt::format("cannot index {}", subject.description()));
  if (!key.is_integer() || !(subject.is_text() || subject.is_indexed())) return Value::undefined();
  const std::int64_t size = length(subject);
  const std::int64_t place = key.as_integer() < 0 ? key.as_integer() + size : key.as_integer();
  if (place < 0 || place >= size) return Value::undefined();
  if (subject.is_list()) return subject.as_list().items[place];
  const Text& text = subject.as_text();
  const std::size_t offset = text.offset_of(place);
  return text.slice(offset, offset + character_at(text.view(), offset).size);
}

Value get_slice(const Value& subject, const Value& start, const Value& stop, const Value& stride) {
  if (!subject.is_text() && !subject.is_indexed())
    subject.fail_expected("a string or list to slice");
  const auto [first, step, count] = resolve_slice(length(subject), start, stop, stride);
  if (subject.is_text() && step == 1) {
    const Text& text = subject.as_text();
    return text.slice(text.offset_of(first), text.offset_of(first + count));
  }
  const Value all = iterate(subject);
  Items items;
  items.reserve(count);
  for (std::int64_t i = 0; i < count; ++i) items.push_back(all.as_list().items[first + i * step]);
  if (subject.is_list()) return Value::list(std::move(items), subject.as_list().kind);
  Text text;
  for (const Value& character : items) text.append(character.as_text());
  return text;
}

Value iterate(const Value& subject) {
  Items items;
  if (subject.is_list(ListKind::generator)) {
    const List& list = subject.as_list();
    items.assign(list.items.begin() + std::exchange(list.consumed, list.items.size()),
                 list.items.end());
  } else if (subject.is_list()) {
    return subject;
  } else if (subject.is_text()) {
    items = characters_of(subject.as_text());
  } else if (subject.is_dict()) {
    for (const Dict::Member& member : subject.as_dict().members()) items.push_back(member.first);
  } else if (!subject.is_undefined()) {
    subject.fail_expected("something to loop over");
  }
  return Value::list(std::move(items));
}

Items pairs_of(const Dict& dict) {
  Items pairs;
  for (const auto& [key, value] : dict.members()) {
    pairs.push_back(Value::list({key, value}, ListKind::tuple));
  }
  return pairs;
}

std::int64_t length(const Value& subject) {
  std::size_t size = 0;
  if (subject.is_text()) {
    size = subject.as_text().length();
  } else if (subject.is_list() && !subject.is_list(ListKind::generator)) {
    size = subject.as_list().items.size();
  } else if (subject.is_dict()) {
    size = subject.as_dict().members().size();
  } else if (subject.type() == Value::Type::loop) {
    size = subject.as_loop().length();
  } else if (!subject.is_undefined()) {
    subject.fail_expected("something with a length");
  }
  return static_cast<std::int64_t>(size);
}

}  // namespace troupe::jinja
