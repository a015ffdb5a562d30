#include <algorithm>
#include <optional>
#include <utility>

#include "text/grammar/gbnf/syntax.hpp"

namespace troupe::grammar::gbnf {
namespace {

/// A rule that names itself inside more groups than this stays recursive.
constexpr int max_loop_depth = 8;

void drop_endless(Syntax& syntax) {
  const std::vector<bool> finishes = find_matching(syntax, false);
  for (NodeId id = 0; id < syntax.nodes.size(); ++id) {
    Node& node = syntax.nodes[id];
    if (!finishes[id] || (node.kind == Node::Kind::repeat && !finishes[node.parts.front()])) {
      node = {};  // The first kind is out of reach from now on.
    }
    std::erase_if(node.parts, [&](NodeId part) { return !finishes[part]; });
  }
}

/// Turns `r ::= a r | r b | c` into `r ::= a* c b*`, which holds even if a, b or c name r.
class LoopFinder {
 public:
  LoopFinder(Syntax& syntax, NodeId rule, CompileBudget& budget)
      : syntax_(syntax), rule_(rule), budget_(budget) {}

  void rewrite() {
    const Split right = split(syntax_.nodes[rule_].parts.front(), true, 0);
    if (!right.other) return;
    const Split left = split(*right.other, false, 0);
    if (!left.other) return;
    std::vector<NodeId> parts;
    if (right.beside) parts.push_back(syntax_.repeat(*right.beside, {}));
    parts.push_back(*left.other);
    if (left.beside) parts.push_back(syntax_.repeat(*left.beside, {}));
    const NodeId body = syntax_.join(Node::Kind::sequence, std::move(parts));
    syntax_.nodes[rule_].parts = {body};
  }

 private:
  /// A node matches `beside` with the rule at one end of it, or else `other`.
  struct Split {
    std::optional<NodeId> beside;
    std::optional<NodeId> other;
  };

  Split split(NodeId id, bool at_end, int depth) {
    if (id == rule_) return {.beside = syntax_.add({})};
    const Split unchanged{.other = id};
    const Node::Kind kind = syntax_.nodes[id].kind;
    const bool optional = kind == Node::Kind::repeat && syntax_.nodes[id].counts == Counts{0, 1};
    if (kind != Node::Kind::sequence && kind != Node::Kind::choice && !optional) return unchanged;
    const std::vector<NodeId> parts = syntax_.nodes[id].parts;  // Adding nodes moves the original.
    if (parts.empty() || depth == max_loop_depth) return unchanged;
    budget_.spend(parts.size());

    if (kind == Node::Kind::sequence) {
      const Split edge = split(at_end ? parts.back() : parts.front(), at_end, depth + 1);
      if (!edge.beside) return unchanged;
      const auto with_edge = [&](NodeId part) {
        std::vector<NodeId> changed = parts;
        (at_end ? changed.back() : changed.front()) = part;
        return syntax_.join(kind, std::move(changed));
      };
      return {with_edge(*edge.beside),
              edge.other ? std::optional(with_edge(*edge.other)) : std::nullopt};
    }

    std::vector<NodeId> besides;
    std::vector<NodeId> others;
    for (const NodeId part : parts) {
      const Split option = split(part, at_end, depth + 1);
      if (option.beside) besides.push_back(*option.beside);
      if (option.other) others.push_back(*option.other);
    }
    if (besides.empty()) return unchanged;
    if (optional) others.push_back(syntax_.add({}));
    Split result{.beside = syntax_.join(Node::Kind::choice, std::move(besides))};
    if (!others.empty()) result.other = syntax_.join(Node::Kind::choice, std::move(others));
    return result;
  }

  Syntax& syntax_;
  NodeId rule_;
  CompileBudget& budget_;
};

/// No cycle is of names alone, since it could not finish.
void bypass_names(Syntax& syntax) {
  const auto is_name = [&](NodeId id) { return syntax.nodes[id].kind == Node::Kind::rule; };
  const auto named_by = [&](NodeId start) {
    NodeId target = start;
    while (is_name(target)) target = syntax.nodes[target].parts.front();
    // Shortens the chain for the next use.
    for (NodeId id = start; id != target;)
      id = std::exchange(syntax.nodes[id].parts.front(), target);
    return target;
  };
  for (Node& node : syntax.nodes) {
    for (NodeId& part : node.parts) part = named_by(part);
  }
  syntax.root = named_by(syntax.root);
}

}  // namespace

std::vector<bool> find_matching(const Syntax& syntax, bool only_empty) {
  const std::size_t count = syntax.nodes.size();
  std::vector<std::vector<NodeId>> users(count);
  std::vector<std::size_t> missing(count, 1);  // How many more of its parts must match.
  std::vector<NodeId> found;
  for (NodeId id = 0; id < count; ++id) {
    const Node& node = syntax.nodes[id];
    for (const NodeId part : node.parts) users[part].push_back(id);
    if (node.kind == Node::Kind::sequence) missing[id] = node.parts.size();
    if (node.kind == Node::Kind::repeat && node.counts.min == 0) missing[id] = 0;
    if (!only_empty && (!node.text.empty() || !node.ranges.empty())) missing[id] = 0;
    if (missing[id] == 0) found.push_back(id);
  }
  std::vector<bool> matches(count);
  while (!found.empty()) {
    const NodeId id = found.back();
    found.pop_back();
    matches[id] = true;
    for (const NodeId user : users[id]) {
      if (missing[user] > 0 && --missing[user] == 0) found.push_back(user);
    }
  }
  return matches;
}

void simplify(Syntax& syntax, CompileBudget& budget) {
  drop_endless(syntax);
  const std::size_t written = syntax.nodes.size();
  for (NodeId id = 0; id < written; ++id) {
    if (syntax.nodes[id].kind == Node::Kind::rule) LoopFinder(syntax, id, budget).rewrite();
  }
  bypass_names(syntax);
}

}  // namespace troupe::grammar::gbnf
