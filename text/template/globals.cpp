#include <fmt/core.h>

#include <chrono>
#include <ctime>

#include "text/template/access.hpp"
#include "text/template/builtins.hpp"
#include "text/template/print.hpp"
#include "text/utf8.hpp"

namespace troupe::jinja {
namespace {

Value range(const Value&, const Arguments& arguments) {
  const Parameters given(arguments, {"start", "stop", "step"});
  const bool has_start = arguments.positional.size() > 1;
  std::int64_t next = has_start ? given[0].as_integer() : 0;
  const std::int64_t stop = given[has_start ? 1 : 0].as_integer();
  const std::int64_t step = given.integer(2, 1);
  if (step == 0) fail("a range's step cannot be zero");
  Items items;
  while (step > 0 ? next < stop : next > stop) {
    if (items.size() == max_range_items) {
      fail(fmt::format("a range passes the limit of {} items", max_range_items));
    }
    items.push_back(Value::integer(next));
    if (__builtin_add_overflow(next, step, &next)) break;
  }
  return Value::list(std::move(items), ListKind::range);
}

Value dict(const Value&, const Arguments& arguments) {
  if (arguments.positional.size() > 1)
    fail(fmt::format("'{}' takes at most one argument without a name", arguments.callee));
  auto members = std::make_shared<Dict>();
  for (const Value& source : arguments.positional) {
    const Value pairs =
        source.is_dict() ? Value::list(pairs_of(source.as_dict())) : iterate(source);
    for (const Value& pair : pairs.as_list().items) {
      const Items& parts = pair.as_list().items;
      if (parts.size() != 2) fail("a mapping is made of pairs");
      members->set(parts[0], parts[1]);
    }
  }
  for (const auto& [name, value] : arguments.named) members->set(Text(name), value);
  return Value::dict(std::move(members));
}

Value raise_exception(const Value&, const Arguments& arguments) {
  fail(std::string(to_text(Parameters(arguments, {"message"})[0]).view()));
}

/// Python fills in the microseconds itself, and its local time names no zone.
std::string with_python_fields(std::string_view pattern, std::int64_t microseconds) {
  std::string result;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] != '%' || i + 1 == pattern.size()) {
      result += pattern[i];
    } else if (const char field = pattern[++i]; field == 'f') {
      result += fmt::format("{:06}", microseconds);
    } else if (field != 'z' && field != 'Z') {
      result += {'%', field};
    }
  }
  return result;
}

Value strftime_now(const Value&, const Arguments& arguments) {
  using std::chrono::system_clock;
  const Text pattern = Parameters(arguments, {"format"})[0].as_text();
  const system_clock::time_point now = system_clock::now();
  const std::time_t seconds = system_clock::to_time_t(now);
  std::tm local{};
  localtime_r(&seconds, &local);
  const std::int64_t microseconds =
      now.time_since_epoch() / std::chrono::microseconds(1) % 1'000'000;
  // The final dot tells an empty result from one that did not fit.
  const std::string fields = with_python_fields(pattern.view(), microseconds) + " .";
  std::array<char, 4096> bytes{};
  Budget::spend_on_scan(fields.size() + 256);
  const std::size_t size = std::strftime(bytes.data(), bytes.size(), fields.c_str(), &local);
  if (size < 2) fail(fmt::format("a date passes the limit of {} bytes", bytes.size()));
  return Text(utf8::sanitize({bytes.data(), size - 2}),
              pattern.client_ranges().empty() ? Origin::model : Origin::client);
}

Value unsupported(const Value&, const Arguments& arguments) {
  fail_unsupported("function", arguments.callee);
}

constexpr NamedBuiltin globals[] = {
    {"range", range},
    {"dict", dict},
    {"namespace", namespace_members},
    {"raise_exception", raise_exception},
    {"strftime_now", strftime_now},
    {"cycler", unsupported},
    {"joiner", unsupported},
    {"lipsum", unsupported},
};

}  // namespace

std::span<const NamedBuiltin> global_functions() {
  return globals;
}

Value namespace_members(const Value& subject, const Arguments& arguments) {
  Value members = dict(subject, arguments);
  for (const Dict::Member& member : members.as_dict().members()) check_namespace_name(member.first);
  return members;
}

void check_namespace_name(const Value& name) {
  if (name.is_text() && name.as_text().view().starts_with('_')) {
    fail(fmt::format("a namespace cannot hold '{}', which starts with '_'", name.as_text().view()));
  }
}

}  // namespace troupe::jinja
