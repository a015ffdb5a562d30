#include <algorithm>
#include <charconv>
#include <numeric>

#include "text/template/access.hpp"
#include "text/template/builtins.hpp"
#include "text/template/operators.hpp"
#include "text/template/print.hpp"
#include "text/template/strings.hpp"

namespace troupe::jinja {
namespace {

Items items_of(const Value& subject) {
  Items items = iterate(subject).as_list().items;
  Budget::spend(items.size());
  return items;
}

/// Follows a path such as "function.name" or "calls.0". None is the item itself.
Value follow(Value item, const Value& path, const Value& fallback = {}) {
  if (path.is_none()) return item;
  for (Value key :
       path.is_text() ? split(path.as_text(), Text("."), -1, Side::left) : Items{path}) {
    if (key.is_text()) {
      const std::string_view name = key.as_text().view();
      std::uint32_t place = 0;
      const auto [end, error] = std::from_chars(name.begin(), name.end(), place);
      if (error == std::errc{} && end == name.end()) key = Value::integer(place);
    }
    item = get_item(item, key);
    if (item.is_undefined() && !fallback.is_none()) item = fallback;
  }
  return item;
}

Value sort_key(const Value& item, const Value& path, bool is_case_sensitive) {
  const Value key = follow(item, path);
  return key.is_text() && !is_case_sensitive ? lower(key.as_text()) : key;
}

Value sorted_by(const Items& items, const Items& keys, bool is_reversed) {
  std::vector<std::size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](std::size_t left, std::size_t right) {
    return is_reversed ? less(keys[right], keys[left]) : less(keys[left], keys[right]);
  });
  Items sorted;
  for (const std::size_t place : order) sorted.push_back(items[place]);
  return Value::list(std::move(sorted));
}

Value sort(const Value& subject, const Arguments& arguments) {
  const Parameters given(arguments, {"reverse", "case_sensitive", "attribute"});
  const Value attribute = given.get(2);
  const Items paths = attribute.is_text() ? split(attribute.as_text(), Text(","), -1, Side::left)
                                          : Items{attribute};
  const Items items = items_of(subject);
  Items keys;
  for (const Value& item : items) {
    Items parts;
    for (const Value& path : paths) parts.push_back(sort_key(item, path, given.flag(1)));
    keys.push_back(Value::list(std::move(parts)));
  }
  return sorted_by(items, keys, given.flag(0));
}

Value dictsort(const Value& subject, const Arguments& arguments) {
  const Parameters given(arguments, {"case_sensitive", "by", "reverse"});
  const Text by = given.get(1, Text("key")).as_text();
  if (by.view() != "key" && by.view() != "value") fail("'dictsort' sorts by 'key' or by 'value'");
  const Items pairs = pairs_of(subject.as_dict());
  Items keys;
  for (const Value& pair : pairs)
    keys.push_back(sort_key(pair, Value::integer(by.view() == "value"), given.flag(0)));
  return sorted_by(pairs, keys, given.flag(2));
}

Value unique(const Value& subject, const Arguments& arguments) {
  const Parameters given(arguments, {"case_sensitive", "attribute"});
  Dict seen;
  Items kept;
  for (const Value& item : items_of(subject)) {
    seen.set(sort_key(item, given.get(1), given.flag(0)), {});
    if (seen.members().size() > kept.size()) kept.push_back(item);
  }
  return Value::list(std::move(kept), ListKind::generator);
}

template <bool wants_largest>
Value extreme(const Value& subject, const Arguments& arguments) {
  const Parameters given(arguments, {"case_sensitive", "attribute"});
  Value best = Value::undefined();
  std::optional<Value> best_key;
  for (const Value& item : items_of(subject)) {
    const Value key = sort_key(item, given.get(1), given.flag(0));
    if (!best_key || (wants_largest ? less(*best_key, key) : less(key, *best_key))) {
      best = item;
      best_key = key;
    }
  }
  return best;
}

Value sum(const Value& subject, const Arguments& arguments) {
  const Parameters given(arguments, {"attribute", "start"});
  Value total = given.get(1, Value::integer(0));
  for (const Value& item : items_of(subject))
    total = apply(Operator::add, total, follow(item, given.get(0)));
  return total;
}

Value join(const Value& subject, const Arguments& arguments) {
  const Parameters given(arguments, {"d", "attribute"});
  const Text separator = to_text(given.get(0, Text()));
  const Items items = items_of(subject);
  Text out;
  for (const Value& item : items) {
    if (&item != items.data()) out.append(separator);
    out.append(to_text(follow(item, given.get(1))));
  }
  return out;
}

Value list(const Value& subject, const Arguments& arguments) {
  expect_no_arguments(arguments);
  return Value::list(items_of(subject));
}

Value items(const Value& subject, const Arguments& arguments) {
  expect_no_arguments(arguments);
  return Value::list(subject.is_undefined() ? Items() : pairs_of(subject.as_dict()),
                     ListKind::generator);
}

Value first(const Value& subject, const Arguments& arguments) {
  expect_no_arguments(arguments);
  if (subject.is_text()) return get_item(subject, Value::integer(0));
  if (subject.is_list(ListKind::generator)) {
    const List& rest = subject.as_list();
    return rest.consumed < rest.items.size() ? rest.items[rest.consumed++] : Value::undefined();
  }
  const Value all = iterate(subject);
  return all.is_true() ? all.as_list().items.front() : Value::undefined();
}

Value last(const Value& subject, const Arguments& arguments) {
  expect_no_arguments(arguments);
  if (subject.is_text()) return get_item(subject, Value::integer(-1));
  return length(subject) > 0 ? iterate(subject).as_list().items.back() : Value::undefined();
}

Value reverse(const Value& subject, const Arguments& arguments) {
  expect_no_arguments(arguments);
  if (subject.is_text()) return get_slice(subject, {}, {}, Value::integer(-1));
  Items reversed = items_of(subject);
  std::ranges::reverse(reversed);
  return Value::list(std::move(reversed),
                     subject.is_list(ListKind::generator) ? ListKind::list : ListKind::generator);
}

Value batch(const Value& subject, const Arguments& arguments) {
  const Parameters given(arguments, {"linecount", "fill_with"});
  if (given[0].as_integer() < 1) fail("'batch' needs a positive size");
  const std::size_t size = given[0].as_integer();
  Items batches;
  Items open;
  for (const Value& item : items_of(subject)) {
    open.push_back(item);
    if (open.size() == size) batches.push_back(Value::list(std::exchange(open, {})));
  }
  if (!open.empty() && !given.get(1).is_none()) {
    check_list_size(size);
    open.resize(size, given[1]);
  }
  if (!open.empty()) batches.push_back(Value::list(std::move(open)));
  return Value::list(std::move(batches), ListKind::generator);
}

/// A filter or test that another filter names, with the arguments that follow its name.
class Delegate {
 public:
  Delegate(const Arguments& outer, std::size_t place, std::string_view what,
           Builtin (*find)(std::string_view))
      : name_(outer.positional[place].as_text().view()),
        builtin_(find(name_)),
        arguments_{name_, Items(outer.positional.begin() + place + 1, outer.positional.end()),
                   outer.named} {
    if (builtin_ == nullptr) fail_unsupported(what, name_);
  }

  Value operator()(const Value& item) const { return builtin_(item, arguments_); }

 private:
  std::string name_;
  Builtin builtin_;
  Arguments arguments_;
};

Value map(const Value& subject, const Arguments& arguments) {
  Items mapped = subject.is_true() ? items_of(subject) : Items();
  if (arguments.positional.empty()) {
    const Parameters given(arguments, {"attribute", "default"});
    for (Value& item : mapped) item = follow(item, given[0], given.get(1));
  } else {
    // map('map', 'map', ...) recurses once for each argument.
    if (arguments.positional.size() > max_parse_depth) fail("'map' has too many arguments");
    const Delegate filter(arguments, 0, "filter", find_filter);
    for (Value& item : mapped) item = filter(item);
  }
  return Value::list(std::move(mapped), ListKind::generator);
}

template <bool wanted, bool has_path>
Value select(const Value& subject, const Arguments& arguments) {
  if (has_path && arguments.positional.empty()) fail("the attribute to test is missing");
  const std::size_t test_place = has_path ? 1 : 0;
  std::optional<Delegate> test;
  Items kept;
  for (const Value& item : subject.is_true() ? items_of(subject) : Items()) {
    if (!test && test_place < arguments.positional.size())
      test.emplace(arguments, test_place, "test", find_test);
    const Value tested = has_path ? follow(item, arguments.positional[0]) : item;
    if ((test ? (*test)(tested) : tested).is_true() == wanted) kept.push_back(item);
  }
  return Value::list(std::move(kept), ListKind::generator);
}

constexpr NamedBuiltin filters[] = {
    {"batch", batch},
    {"dictsort", dictsort},
    {"first", first},
    {"items", items},
    {"join", join},
    {"last", last},
    {"list", list},
    {"map", map},
    {"max", extreme<true>},
    {"min", extreme<false>},
    {"reject", select<false, false>},
    {"rejectattr", select<false, true>},
    {"reverse", reverse},
    {"select", select<true, false>},
    {"selectattr", select<true, true>},
    {"sort", sort},
    {"sum", sum},
    {"unique", unique},
};

}  // namespace

Builtin find_list_filter(std::string_view name) {
  const NamedBuiltin* entry = find_in(filters, name);
  return entry != nullptr ? entry->builtin : nullptr;
}

}  // namespace troupe::jinja
