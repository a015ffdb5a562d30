// Masks are cached for each state of a terminal, while a token that crosses from one terminal to
// the next needs the parser. So as much as possible of a grammar goes into few, large terminals.

#include "text/grammar/gbnf/gbnf.hpp"

#include <span>

#include "text/grammar/gbnf/size.hpp"
#include "text/grammar/gbnf/syntax.hpp"

namespace troupe::grammar {
namespace gbnf {
namespace {

using Kind = Node::Kind;

// What passes these becomes rules instead. A unit of size may take 20 from the budget.
constexpr double max_terminal_size = 100'000;
constexpr double max_size_of_all_terminals = 300'000;
/// Of that, so that copies of a much-used part never leave it without a terminal of its own.
constexpr double size_kept_for_shared_parts = 100'000;
constexpr int max_terminal_height = 200;

constexpr std::size_t units_per_rule = 8;

std::string to_utf8(std::u32string_view characters) {
  std::string text;
  for (const char32_t code : characters) {
    const int tail = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    text += static_cast<char>((tail == 0 ? 0 : 0xFF80 >> tail) | code >> 6 * tail);
    for (int left = tail - 1; left >= 0; --left) {
      text += static_cast<char>(0x80 | (code >> 6 * left & 0x3F));
    }
  }
  return text;
}

Size combined(Kind kind, const Size& left, const Size& right) {
  return kind == Kind::choice ? left.or_else(right) : left.followed_by(right);
}

Size size_from_parts(const Node& node, const std::vector<Size>& sizes) {
  if (node.kind == Kind::literal) return Size::of_text(node.text.size());
  if (node.kind == Kind::characters) return Size::of_class(node.ranges.size());
  if (node.parts.empty()) return {};
  Size size = sizes[node.parts.front()];
  for (const NodeId part : std::span(node.parts).subspan(1)) {
    size = combined(node.kind, size, sizes[part]);
  }
  if (node.kind == Kind::repeat) size = size.repeated(node.counts);
  ++size.height;
  return size;
}

/// Depth first. A node is endless until it is done, which makes endless all that reaches a cycle.
std::vector<Size> measure(const Syntax& syntax) {
  std::vector<Size> sizes(syntax.nodes.size(), Size{.inner = Size::endless});
  std::vector<bool> seen(syntax.nodes.size());
  std::vector<std::pair<NodeId, std::size_t>> path{{syntax.root, 0}};
  seen[syntax.root] = true;
  while (!path.empty()) {
    auto& [id, visited] = path.back();
    const Node& node = syntax.nodes[id];
    if (visited == node.parts.size()) {
      sizes[id] = size_from_parts(node, sizes);
      path.pop_back();
    } else if (const NodeId part = node.parts[visited++]; !seen[part]) {
      seen[part] = true;
      path.emplace_back(part, 0);
    }
  }
  return sizes;
}

class SymbolWriter {
 public:
  SymbolWriter(const Syntax& syntax, Grammar& grammar, CompileBudget& budget)
      : nodes_(syntax.nodes),
        grammar_(grammar),
        budget_(budget),
        sizes_(measure(syntax)),
        may_be_empty_(find_matching(syntax, true)),
        symbols_(nodes_.size()),
        uses_(nodes_.size()) {
    for (const Node& node : nodes_) {
      if (node.kind == Kind::rule) continue;
      for (const NodeId part : node.parts) ++uses_[part];
    }
  }

  Symbol write(NodeId root) {
    const Symbol symbol = symbol_for(root);
    while (!undefined_.empty()) {
      const NodeId id = undefined_.back();
      undefined_.pop_back();
      budget_.spend(units_per_rule + nodes_[id].parts.size());
      grammar_.define(*symbols_[id], rule_for(nodes_[id]));
    }
    return symbol;
  }

 private:
  bool fits(const Size& size, bool shared = false) const {
    const double left = size_left_ - (shared ? 0 : size_kept_for_shared_parts);
    return size.total() <= std::min(max_terminal_size, left) && size.height <= max_terminal_height;
  }

  Symbol symbol_for(NodeId id) {
    std::optional<Symbol>& symbol = symbols_[id];
    if (symbol) return *symbol;
    const Node& node = nodes_[id];
    const bool has_text = sizes_[id].last > 0;
    if (node.kind == Kind::literal) {
      symbol = grammar_.add(to_utf8(node.text));
    } else if (node.kind == Kind::characters || (has_text && fits(sizes_[id], uses_[id] > 1))) {
      symbol = terminal(expression_for(id), sizes_[id]);
    } else {
      symbol = grammar_.declare();
      undefined_.push_back(id);
    }
    return *symbol;
  }

  Symbol terminal(const Expression& expression, const Size& size) {
    size_left_ -= size.total();
    return grammar_.add(TextTerminal{StringSet(build_automaton(expression, budget_))});
  }

  /// The node fits a terminal, which bounds this recursion.
  Expression expression_for(NodeId id) const {
    const Node& node = nodes_[id];
    if (node.kind == Kind::characters) {
      return {.kind = Expression::Kind::characters, .ranges = node.ranges};
    }
    Expression expression = expression_for(node.kind, node.parts);
    expression.counts = node.counts;
    for (const char32_t code : node.text) {
      expression.parts.push_back({.kind = Expression::Kind::characters, .ranges = {{code, code}}});
    }
    return expression;
  }

  Expression expression_for(Kind kind, std::span<const NodeId> parts) const {
    Expression expression;
    if (kind == Kind::choice) expression.kind = Expression::Kind::choice;
    if (kind == Kind::repeat) expression.kind = Expression::Kind::repeat;
    for (const NodeId part : parts) expression.parts.push_back(expression_for(part));
    return expression;
  }

  /// Symbols for the parts of a sequence or a choice: neighbours share a terminal while it fits.
  std::vector<Symbol> merged(Kind kind, std::span<const NodeId> parts) {
    std::vector<Symbol> symbols;
    while (!parts.empty()) {
      Size size = sizes_[parts.front()];
      std::size_t count = 1;
      for (; count < parts.size() && fits(combined(kind, size, sizes_[parts[count]])); ++count) {
        size = combined(kind, size, sizes_[parts[count]]);
      }
      symbols.push_back(count == 1 ? symbol_for(parts.front())
                                   : terminal(expression_for(kind, parts.first(count)), size));
      parts = parts.subspan(count);
    }
    return symbols;
  }

  std::unique_ptr<Rule> rule_for(const Node& node) {
    if (node.kind == Kind::sequence) return alternatives({merged(node.kind, node.parts)});
    if (node.kind == Kind::choice) return rule_for_choice(node.parts);
    const NodeId body = node.parts.front();
    const std::optional<std::uint32_t> most =
        node.counts.max == unlimited ? std::nullopt : std::optional(node.counts.max);
    return repetition(symbol_for(body), may_be_empty_[body] ? 0 : node.counts.min, most);
  }

  std::unique_ptr<Rule> rule_for_choice(std::vector<NodeId> options) {
    std::vector<std::vector<Symbol>> sequences;
    // A list of words is linear however long it is.
    const auto words = std::stable_partition(options.begin(), options.end(), [&](NodeId option) {
      return nodes_[option].kind != Kind::literal;
    });
    if (options.end() - words > 1) {
      std::vector<std::string> texts;
      for (auto word = words; word != options.end(); ++word) {
        budget_.spend(2 * nodes_[*word].text.size());
        texts.push_back(to_utf8(nodes_[*word].text));
      }
      sequences.push_back({grammar_.add(TextTerminal{StringSet(one_of_texts(texts))})});
      options.erase(words, options.end());
    }
    std::stable_partition(options.begin(), options.end(),
                          [&](NodeId option) { return fits(sizes_[option]); });
    for (const Symbol symbol : merged(Kind::choice, options)) sequences.push_back({symbol});
    return alternatives(std::move(sequences));
  }

  const std::vector<Node>& nodes_;
  Grammar& grammar_;
  CompileBudget& budget_;
  std::vector<Size> sizes_;
  std::vector<bool> may_be_empty_;
  std::vector<std::optional<Symbol>> symbols_;
  std::vector<std::uint32_t> uses_;
  std::vector<NodeId> undefined_;
  double size_left_ = max_size_of_all_terminals;
};

}  // namespace
}  // namespace gbnf

Symbol add_gbnf(Grammar& grammar, std::string_view text, CompileBudget& budget) {
  gbnf::Syntax syntax = gbnf::parse(text, budget);
  gbnf::simplify(syntax, budget);
  return gbnf::SymbolWriter(syntax, grammar, budget).write(syntax.root);
}

}  // namespace troupe::grammar
