#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "text/template/limits.hpp"
#include "text/template/text.hpp"

namespace troupe::jinja {

class Value;
class Dict;
class Loop;
struct List;
struct Function;
using Items = std::vector<Value>;

/// The Python types that are all a row of items here, and differ in what they allow.
enum class ListKind { list, tuple, range, view, generator };

/// A Python value. Only a namespace can change what it holds, and the interpreter owns those, so
/// the shared pointers here never form a cycle.
class Value {
 public:
  enum class Type {
    undefined,
    none,
    boolean,
    integer,
    real,
    text,
    list,
    dict,
    name_space,
    loop,
    function
  };

  /// What was looked for, for the message when it is used.
  static Value undefined(Text name = {});
  static Value boolean(bool value);
  static Value integer(std::int64_t value);
  static Value real(double value);
  static Value list(Items items, ListKind kind = ListKind::list);
  static Value dict(std::shared_ptr<const Dict> members);
  static Value name_space(Dict& members);
  static Value loop(std::shared_ptr<Loop> loop);
  static Value function(Function function);

  Value();           // None.
  Value(Text text);  // NOLINT(google-explicit-constructor): most filters return one.
  Value(const Value&);
  Value(Value&&) noexcept;
  Value& operator=(const Value&);
  Value& operator=(Value&&) noexcept;
  ~Value();

  Type type() const { return static_cast<Type>(data_.index()); }
  bool is_undefined() const { return type() == Type::undefined; }
  bool is_none() const { return type() == Type::none; }
  /// As in Python, a boolean is an integer.
  bool is_integer() const { return type() == Type::integer || type() == Type::boolean; }
  bool is_number() const { return is_integer() || type() == Type::real; }
  bool is_text() const { return type() == Type::text; }
  bool is_list() const { return type() == Type::list; }
  bool is_list(ListKind kind) const;
  /// A list that takes an index.
  bool is_indexed() const;
  bool is_dict() const { return type() == Type::dict; }

  // Each throws TemplateError for another type.
  std::int64_t as_integer() const;
  double as_number() const;
  const Text& as_text() const;
  const List& as_list() const;
  const Dict& as_dict() const;
  Dict& as_namespace() const;
  Loop& as_loop() const;
  const Function& as_function() const;

  bool is_true() const;
  /// Python's `is`.
  bool is_same(const Value& other) const;
  /// How many containers lie inside one another here. Bounded, since printing and freeing recurse.
  int depth() const;

  /// For messages: "a string", "the undefined 'x'".
  std::string description() const;
  [[noreturn]] void fail_expected(std::string_view expected) const;

 private:
  struct Undefined {
    Text name;
  };

  template <class T>
  static Value of(T data);
  template <class T>
  const T& get(std::string_view expected) const;

  // In the order of Type.
  std::variant<Undefined, std::nullptr_t, bool, std::int64_t, double, Text,
               std::shared_ptr<const List>, std::shared_ptr<const Dict>, Dict*,
               std::shared_ptr<Loop>, std::shared_ptr<const Function>>
      data_;
};

struct List {
  Items items;
  ListKind kind = ListKind::list;
  int depth = 1;
  mutable std::size_t consumed = 0;  // A generator yields each item once.
  Reservation memory;
};

/// Members in the order of their first insertion.
class Dict {
 public:
  using Member = std::pair<Value, Value>;

  Dict();

  const std::vector<Member>& members() const { return members_; }
  int depth() const { return depth_; }

  /// Null when absent.
  const Value* find(const Value& key) const;
  const Value* find(std::string_view key) const;
  void set(Value key, Value value);

 private:
  std::vector<Member> members_;
  std::map<std::string, std::size_t, std::less<>> places_;  // Of string keys, once there are many.
  std::size_t indexed_ = 0;                                 // The members that places_ covers.
  int depth_ = 1;
  Reservation memory_;
};

/// A `for` loop's place. As in Jinja, its condition is tested no earlier than it has to be, since
/// the body may change a namespace that the condition reads.
class Loop {
 public:
  using Condition = std::function<bool(const Value& item)>;

  /// `source` is a list.
  Loop(Value source, Condition condition);

  /// The item at that place among those that pass the condition, or null past the last.
  const Value* item(std::size_t place);
  std::size_t length();
  /// The condition refers to the running loop, which this object may outlive.
  void finish() { condition_ = nullptr; }
  int depth() const { return source_.depth() + 1; }

  std::size_t index = 0;

 private:
  Value source_;
  Condition condition_;
  std::vector<std::size_t> passed_;
  std::size_t tested_ = 0;
  Reservation memory_;
};

struct Arguments;
struct Scope;
struct Statement;

/// A filter, test, method or global function. `subject` is what stands before the `|`, `is` or `.`.
using Builtin = Value (*)(const Value& subject, const Arguments& arguments);

/// Either a builtin with its subject, or a macro with the scope that it was defined in.
struct Function {
  std::string_view name;
  Builtin builtin = nullptr;
  Value subject;
  const Statement* macro = nullptr;
  std::weak_ptr<const Scope> scope;
};

}  // namespace troupe::jinja
