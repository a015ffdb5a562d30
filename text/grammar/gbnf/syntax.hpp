#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/refusal.hpp"
#include "text/grammar/strings/expression.hpp"

namespace troupe::grammar::gbnf {

inline constexpr int max_nesting = 500;  // Of parentheses.

using NodeId = std::uint32_t;

struct Node {
  enum class Kind {
    literal,     // `text`, which is not empty
    characters,  // One of `ranges`.
    sequence,    // `parts`
    choice,      // `parts`
    repeat,      // `parts[0]`, `counts` times
    rule,        // A name for `parts[0]`. Every cycle passes through one, until they are bypassed.
  };

  Kind kind = Kind::sequence;
  std::vector<NodeId> parts;
  std::u32string text;
  std::vector<CharRange> ranges;
  Counts counts;
};

/// A grammar as a graph. Paths in it may be of any length, so nothing recurses along them.
struct Syntax {
  std::vector<Node> nodes;
  NodeId root = 0;

  NodeId add(Node node) {
    nodes.push_back(std::move(node));
    return static_cast<NodeId>(nodes.size() - 1);
  }

  /// A sequence or a choice; a single part stands for itself.
  NodeId join(Node::Kind kind, std::vector<NodeId> parts) {
    return parts.size() == 1 ? parts.front() : add({.kind = kind, .parts = std::move(parts)});
  }

  NodeId repeat(NodeId body, Counts counts) {
    if (counts.max == 0) return add({});
    return add({.kind = Node::Kind::repeat, .parts = {body}, .counts = counts});
  }
};

/// The root of the result matches some text. Throws Refusal, naming the line and column.
Syntax parse(std::string_view text, CompileBudget& budget);

/// For each node, whether it matches any text; with `only_empty`, the empty one.
std::vector<bool> find_matching(const Syntax& syntax, bool only_empty);

/// Afterwards all that the root reaches can finish, and none of it is a `rule`. A rule that named
/// itself first or last has become a loop.
void simplify(Syntax& syntax, CompileBudget& budget);

}  // namespace troupe::grammar::gbnf
