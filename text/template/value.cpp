#include "text/template/value.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "text/template/operators.hpp"

namespace troupe::jinja {
namespace {

constexpr std::size_t max_unindexed_members = 12;

int checked_depth(int depth) {
  if (depth > max_value_depth) {
    fail(fmt::format("a value nests deeper than the limit of {} levels", max_value_depth));
  }
  return depth;
}

/// Loops and methods are too small to count, but a list may hold millions of them.
std::size_t slot_bytes(const Value& value) {
  const bool is_object = value.type() == Value::Type::loop || value.type() == Value::Type::function;
  return sizeof(Value) + (is_object ? sizeof(Loop) : 0);
}

}  // namespace

template <class T>
Value Value::of(T data) {
  Value value;
  value.data_.emplace<T>(std::move(data));
  return value;
}

template <class T>
const T& Value::get(std::string_view expected) const {
  const T* data = std::get_if<T>(&data_);
  if (data == nullptr) fail_expected(expected);
  return *data;
}

Value::Value() : data_(nullptr) {}
Value::Value(Text text) : data_(std::move(text)) {}
Value::Value(const Value&) = default;
Value::Value(Value&&) noexcept = default;
Value& Value::operator=(const Value&) = default;
Value& Value::operator=(Value&&) noexcept = default;
Value::~Value() = default;

Value Value::undefined(Text name) {
  return of(Undefined{std::move(name)});
}

Value Value::boolean(bool value) {
  return of(value);
}

Value Value::integer(std::int64_t value) {
  return of(value);
}

Value Value::real(double value) {
  return of(value);
}

Value Value::list(Items items, ListKind kind) {
  check_list_size(items.size());
  Budget::spend(1 + items.size() / 2);
  auto list = std::make_shared<List>();
  std::size_t bytes = sizeof(List);
  for (const Value& item : items) {
    list->depth = std::max(list->depth, checked_depth(item.depth() + 1));
    bytes += slot_bytes(item);
  }
  list->memory.grow(bytes);
  list->items = std::move(items);
  list->kind = kind;
  return of<std::shared_ptr<const List>>(std::move(list));
}

Value Value::dict(std::shared_ptr<const Dict> members) {
  checked_depth(members->depth());
  return of(std::move(members));
}

Value Value::name_space(Dict& members) {
  return of(&members);
}

Value Value::loop(std::shared_ptr<Loop> loop) {
  return of(std::move(loop));
}

Value Value::function(Function function) {
  return of(std::make_shared<const Function>(std::move(function)));
}

bool Value::is_list(ListKind kind) const {
  return is_list() && as_list().kind == kind;
}

bool Value::is_indexed() const {
  return is_list() && !is_list(ListKind::view) && !is_list(ListKind::generator);
}

std::int64_t Value::as_integer() const {
  return type() == Type::boolean ? std::get<bool>(data_) : get<std::int64_t>("an integer");
}

double Value::as_number() const {
  return is_integer() ? static_cast<double>(as_integer()) : get<double>("a number");
}

const Text& Value::as_text() const {
  return get<Text>("a string");
}

const List& Value::as_list() const {
  return *get<std::shared_ptr<const List>>("a list");
}

const Dict& Value::as_dict() const {
  return *get<std::shared_ptr<const Dict>>("a mapping");
}

Dict& Value::as_namespace() const {
  return *get<Dict*>("a namespace");
}

Loop& Value::as_loop() const {
  return *get<std::shared_ptr<Loop>>("a loop");
}

const Function& Value::as_function() const {
  return *get<std::shared_ptr<const Function>>("a function");
}

bool Value::is_true() const {
  if (is_number()) return as_number() != 0;
  if (is_text()) return !as_text().empty();
  if (is_list()) return is_list(ListKind::generator) || !as_list().items.empty();
  if (is_dict()) return !as_dict().members().empty();
  return !is_undefined() && !is_none();
}

bool Value::is_same(const Value& other) const {
  if (type() != other.type()) return false;
  switch (type()) {
    case Type::list:
      return &as_list() == &other.as_list();
    case Type::dict:
      return &as_dict() == &other.as_dict();
    case Type::name_space:
      return &as_namespace() == &other.as_namespace();
    case Type::loop:
      return &as_loop() == &other.as_loop();
    case Type::function:
      return &as_function() == &other.as_function();
    case Type::undefined:
      return false;
    default:
      return equal(*this, other);
  }
}

int Value::depth() const {
  switch (type()) {
    case Type::list:
      return as_list().depth;
    case Type::dict:
      return as_dict().depth();
    case Type::loop:
      return as_loop().depth();
    case Type::function:
      return as_function().subject.depth() + 1;
    default:
      return 0;
  }
}

std::string Value::description() const {
  constexpr const char* types[] = {
      "an undefined value", "none",        "a boolean", "an integer", "a float", "a string", "",
      "a mapping",          "a namespace", "a loop",    "a function"};
  constexpr const char* kinds[] = {"a list", "a tuple", "a range", "a view of a mapping",
                                   "a generator"};
  if (is_list()) return kinds[static_cast<int>(as_list().kind)];
  if (const auto* missing = std::get_if<Undefined>(&data_); missing && !missing->name.empty()) {
    return fmt::format("the undefined '{}'", missing->name.view());
  }
  return types[data_.index()];
}

void Value::fail_expected(std::string_view expected) const {
  fail(fmt::format("expected {}, not {}", expected, description()));
}

Dict::Dict() {
  memory_.grow(sizeof(Dict));
}

const Value* Dict::find(std::string_view key) const {
  Budget::spend_on_copy(key.size() * max_unindexed_members);
  if (const auto place = places_.find(key); place != places_.end()) {
    return &members_[place->second].second;
  }
  for (std::size_t i = indexed_; i < members_.size(); ++i) {
    const auto& [name, value] = members_[i];
    if (name.is_text() && name.as_text().view() == key) return &value;
  }
  return nullptr;
}

const Value* Dict::find(const Value& key) const {
  if (key.is_text()) return find(key.as_text().view());
  for (const auto& [name, value] : members_) {
    if (equal(name, key)) return &value;
  }
  return nullptr;
}

void Dict::set(Value key, Value value) {
  if (key.is_dict() || key.is_list(ListKind::list)) key.fail_expected("a key that cannot change");
  depth_ = std::max({depth_, key.depth() + 1, value.depth() + 1});
  if (const Value* present = find(key)) {
    *const_cast<Value*>(present) = std::move(value);
    return;
  }
  memory_.grow(slot_bytes(key) + slot_bytes(value));
  members_.emplace_back(std::move(key), std::move(value));
  if (members_.size() <= max_unindexed_members) return;
  for (; indexed_ < members_.size(); ++indexed_) {
    if (const Value& name = members_[indexed_].first; name.is_text()) {
      memory_.grow(sizeof(Member) + name.as_text().size());
      places_.emplace(name.as_text().view(), indexed_);
    }
  }
}

Loop::Loop(Value source, Condition condition)
    : source_(std::move(source)), condition_(std::move(condition)) {}

const Value* Loop::item(std::size_t place) {
  const Items& items = source_.as_list().items;
  if (!condition_ && tested_ == 0) return place < items.size() ? &items[place] : nullptr;
  while (condition_ && place >= passed_.size() && tested_ < items.size()) {
    const std::size_t next = tested_++;
    if (condition_(items[next])) {
      memory_.grow(sizeof(next));
      passed_.push_back(next);
    }
  }
  return place < passed_.size() ? &items[passed_[place]] : nullptr;
}

std::size_t Loop::length() {
  const std::size_t all = source_.as_list().items.size();
  item(all);
  return tested_ == 0 ? all : passed_.size();
}

}  // namespace troupe::jinja
