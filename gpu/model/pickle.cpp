#include "gpu/model/pickle.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

namespace troupe {
namespace {

// A tensor takes about 40 operations.
constexpr int max_pickle_operations = 1 << 21;
constexpr std::size_t max_pickled_tensors = 1 << 16;
constexpr std::size_t max_pickled_dimensions = 8;
constexpr std::size_t max_pickled_name_bytes = 512;

/// With the names of Python's pickletools.
enum class Opcode : unsigned char {
  mark = '(',
  stop = '.',
  none = 'N',
  binint = 'J',
  binint1 = 'K',
  binint2 = 'M',
  binpersid = 'Q',
  reduce = 'R',
  binunicode = 'X',
  binstring = 'T',
  short_binstring = 'U',
  append = 'a',
  appends = 'e',
  build = 'b',
  global = 'c',
  binget = 'h',
  long_binget = 'j',
  binput = 'q',
  long_binput = 'r',
  setitem = 's',
  setitems = 'u',
  tuple = 't',
  empty_tuple = ')',
  empty_list = ']',
  empty_dict = '}',
  proto = 0x80,
  tuple1 = 0x85,
  tuple2 = 0x86,
  tuple3 = 0x87,
  newtrue = 0x88,
  newfalse = 0x89,
  long1 = 0x8a,
  short_binunicode = 0x8c,
  stack_global = 0x93,
  memoize = 0x94,
  frame = 0x95,
};

/// Nodes name each other by their place in one list, so cycles and depth cost nothing.
struct PickleNode {
  enum class Kind {
    other,  // None, a boolean, or a number past 64 bits.
    integer,
    text,
    sequence,
    dictionary,  // Its items are keys and values in turn.
    dictionary_class,
    storage_class,
    tensor_function,
    parameter_function,
    storage,  // Its items are those of its persistent id.
    tensor,   // Its items are its function's arguments.
  };
  Kind kind = Kind::other;
  std::int64_t number = 0;
  std::string_view text;
  std::vector<int> items;
};

class Unpickler {
 public:
  using Kind = PickleNode::Kind;

  explicit Unpickler(FileCursor& cursor) : cursor_(cursor) {
    for (int count = 0; count < max_pickle_operations; ++count) {
      const auto opcode = static_cast<Opcode>(cursor_.number(1));
      if (opcode == Opcode::stop) {
        root_ = pop();
        return;
      }
      if (!read_scalar(opcode) && !read_container(opcode) && !read_reference(opcode)) {
        refuse(fmt::format("operation 0x{:02x}", static_cast<int>(opcode)));
      }
    }
    damaged(fmt::format("it has more than {} operations", max_pickle_operations));
  }

  std::vector<PickledTensor> tensors() const {
    const std::vector<int>& items = get(root_, Kind::dictionary).items;
    if (items.size() / 2 > max_pickled_tensors) damaged("it has too many tensors");
    std::vector<PickledTensor> found;
    for (std::size_t i = 0; i < items.size(); i += 2) {
      if (nodes_[items[i + 1]].kind != Kind::tensor) continue;
      const std::vector<int>& arguments = nodes_[items[i + 1]].items;
      const std::vector<int>& id = get(arguments[0], Kind::storage).items;
      found.push_back({.name = name(items[i]),
                       .storage_key = name(id[2]),
                       .storage_class = std::string(get(id[1], Kind::storage_class).text),
                       .storage_size = size(id[4]),
                       .offset = size(arguments[1]),
                       .shape = sizes(arguments[2]),
                       .strides = sizes(arguments[3])});
      if (found.back().shape.size() != found.back().strides.size()) damaged("a stride is missing");
    }
    return found;
  }

  std::vector<std::string> strings() const {
    const std::vector<int>& items = get(root_, Kind::sequence).items;
    if (items.size() > max_pickled_tensors) damaged("it has too many storages");
    std::vector<std::string> found;
    for (const int item : items) found.push_back(name(item));
    return found;
  }

 private:
  [[noreturn]] void damaged(std::string_view problem) const {
    fail_damaged(cursor_.file().path(), fmt::format("its pickle is damaged ({})", problem));
  }

  [[noreturn]] void refuse(std::string_view what) const {
    fail_file(
        cursor_.file().path(),
        fmt::format("its pickle uses {}, and Troupe reads only plain tensors and runs no code "
                    "from a model; use a safetensors or GGUF version",
                    what));
  }

  const PickleNode& get(int index, Kind kind) const {
    if (nodes_[index].kind != kind) damaged("a value is of the wrong kind");
    return nodes_[index];
  }

  std::string name(int index) const {
    const std::string_view text = get(index, Kind::text).text;
    if (text.size() > max_pickled_name_bytes) damaged("a name is too long");
    return std::string(text);
  }

  std::int64_t size(int index) const {
    if (get(index, Kind::integer).number < 0) damaged("a size is negative");
    return nodes_[index].number;
  }

  std::vector<std::int64_t> sizes(int index) const {
    const std::vector<int>& items = get(index, Kind::sequence).items;
    if (items.size() > max_pickled_dimensions) damaged("a tensor has too many dimensions");
    std::vector<std::int64_t> numbers;
    for (const int item : items) numbers.push_back(size(item));
    return numbers;
  }

  bool push(PickleNode node) {
    stack_.push_back(static_cast<int>(nodes_.size()));
    nodes_.push_back(std::move(node));
    return true;
  }

  int top() const {
    if (stack_.size() <= (marks_.empty() ? 0 : marks_.back())) damaged("a value is missing");
    return stack_.back();
  }

  int pop() {
    const int index = top();
    stack_.pop_back();
    return index;
  }

  std::vector<int> pop(std::size_t count) {
    std::vector<int> items(count);
    std::generate(items.rbegin(), items.rend(), [&] { return pop(); });
    return items;
  }

  std::vector<int> pop_to_mark() {
    if (marks_.empty()) damaged("a mark is missing");
    std::vector<int> items = pop(stack_.size() - marks_.back());
    marks_.pop_back();
    return items;
  }

  bool extend(Kind kind, const std::vector<int>& items) {
    get(top(), kind);
    if (kind == Kind::dictionary && items.size() % 2 != 0) damaged("a key has no value");
    std::vector<int>& target = nodes_[top()].items;
    target.insert(target.end(), items.begin(), items.end());
    return true;
  }

  std::string_view read_line() {
    const std::string_view line = cursor_.take(cursor_.rest().find('\n'));
    cursor_.take(1);
    return line;
  }

  bool push_long(std::uint64_t bytes) {
    if (bytes > 8) {
      cursor_.take(bytes);
      return push({});
    }
    if (bytes == 0) return push({Kind::integer});
    const auto unused_bits = static_cast<int>(64 - 8 * bytes);
    const std::uint64_t bits = cursor_.number(static_cast<int>(bytes)) << unused_bits;
    return push({Kind::integer, static_cast<std::int64_t>(bits) >> unused_bits});
  }

  /// A name becomes a label and nothing more.
  bool push_global(std::string_view module, std::string_view member) {
    if (module == "collections" && member == "OrderedDict") return push({Kind::dictionary_class});
    if (module == "torch" && member.ends_with("Storage") && member.size() < 32) {
      return push({.kind = Kind::storage_class, .text = member});
    }
    if (module == "torch._utils") {
      if (member == "_rebuild_tensor_v2") return push({Kind::tensor_function});
      if (member == "_rebuild_parameter") return push({Kind::parameter_function});
    }
    refuse(quote_name(fmt::format("{}.{}", module.substr(0, 60), member.substr(0, 60))));
  }

  bool push_result(int function, const std::vector<int>& arguments) {
    const Kind kind = nodes_[function].kind;
    if (kind == Kind::dictionary_class && arguments.empty()) return push({Kind::dictionary});
    // A seventh argument would ask for the values to be negated or conjugated.
    if (kind == Kind::tensor_function && arguments.size() == 6) {
      return push({.kind = Kind::tensor, .items = arguments});
    }
    if (kind != Kind::parameter_function || arguments.size() != 3) refuse("an unknown call");
    get(arguments[0], Kind::tensor);
    stack_.push_back(arguments[0]);
    return true;
  }

  /// ("storage", class, key, device, size); the old form adds a view, which must be None.
  bool push_storage(const std::vector<int>& id) {
    const bool is_whole = id.size() == 5 || (id.size() == 6 && nodes_[id[5]].kind == Kind::other);
    if (!is_whole || get(id[0], Kind::text).text != "storage") refuse("an unknown kind of storage");
    return push({.kind = Kind::storage, .items = id});
  }

  // Each of the three says whether it knew the operation.

  bool read_scalar(Opcode opcode) {
    switch (opcode) {
      case Opcode::none:
      case Opcode::newtrue:
      case Opcode::newfalse:
        return push({});
      case Opcode::binint:
        return push_long(4);
      case Opcode::binint1:
        return push({Kind::integer, static_cast<std::int64_t>(cursor_.number(1))});
      case Opcode::binint2:
        return push({Kind::integer, static_cast<std::int64_t>(cursor_.number(2))});
      case Opcode::long1:
        return push_long(cursor_.number(1));
      case Opcode::binunicode:
      case Opcode::binstring:
        return push({.kind = Kind::text, .text = cursor_.take(cursor_.number(4))});
      case Opcode::short_binunicode:
      case Opcode::short_binstring:
        return push({.kind = Kind::text, .text = cursor_.take(cursor_.number(1))});
      case Opcode::proto:
      case Opcode::frame:
        cursor_.take(opcode == Opcode::proto ? 1 : 8);
        return true;
      default:
        return false;
    }
  }

  bool read_container(Opcode opcode) {
    switch (opcode) {
      case Opcode::mark:
        marks_.push_back(stack_.size());
        return true;
      case Opcode::empty_tuple:
      case Opcode::empty_list:
        return push({Kind::sequence});
      case Opcode::empty_dict:
        return push({Kind::dictionary});
      case Opcode::tuple:
        return push({.kind = Kind::sequence, .items = pop_to_mark()});
      case Opcode::tuple1:
        return push({.kind = Kind::sequence, .items = pop(1)});
      case Opcode::tuple2:
        return push({.kind = Kind::sequence, .items = pop(2)});
      case Opcode::tuple3:
        return push({.kind = Kind::sequence, .items = pop(3)});
      case Opcode::append:
        return extend(Kind::sequence, pop(1));
      case Opcode::appends:
        return extend(Kind::sequence, pop_to_mark());
      case Opcode::setitem:
        return extend(Kind::dictionary, pop(2));
      case Opcode::setitems:
        return extend(Kind::dictionary, pop_to_mark());
      case Opcode::build:  // A state_dict's own attributes, which hold no weights.
        get(pop(), Kind::dictionary);
        return extend(Kind::dictionary, {});
      default:
        return false;
    }
  }

  bool read_reference(Opcode opcode) {
    switch (opcode) {
      case Opcode::binput:
      case Opcode::long_binput:
        memo_[cursor_.number(opcode == Opcode::binput ? 1 : 4)] = top();
        return true;
      case Opcode::memoize:
        memo_.emplace(memo_.size(), top());
        return true;
      case Opcode::binget:
      case Opcode::long_binget: {
        const auto found = memo_.find(cursor_.number(opcode == Opcode::binget ? 1 : 4));
        if (found == memo_.end()) damaged("it refers to a value that it never stored");
        stack_.push_back(found->second);
        return true;
      }
      case Opcode::global: {
        const std::string_view module = read_line();
        return push_global(module, read_line());
      }
      case Opcode::stack_global: {
        const std::vector<int> names = pop(2);
        return push_global(get(names[0], Kind::text).text, get(names[1], Kind::text).text);
      }
      case Opcode::reduce: {
        const std::vector<int> call = pop(2);
        return push_result(call[0], get(call[1], Kind::sequence).items);
      }
      case Opcode::binpersid:
        return push_storage(get(pop(), Kind::sequence).items);
      default:
        return false;
    }
  }

  FileCursor& cursor_;
  std::vector<PickleNode> nodes_;
  std::vector<int> stack_;
  std::vector<std::size_t> marks_;  // Heights of the stack, below which nothing is popped.
  std::map<std::uint64_t, int> memo_;
  int root_ = 0;
};

}  // namespace

std::vector<PickledTensor> unpickle_tensors(FileCursor& cursor) {
  return Unpickler(cursor).tensors();
}

std::vector<std::string> unpickle_strings(FileCursor& cursor) {
  return Unpickler(cursor).strings();
}

void skip_pickle(FileCursor& cursor) {
  const Unpickler skipped(cursor);
}

}  // namespace troupe
