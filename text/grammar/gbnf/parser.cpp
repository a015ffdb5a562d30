#include <fmt/core.h>

#include <unordered_map>

#include "text/grammar/gbnf/scanner.hpp"
#include "text/grammar/gbnf/syntax.hpp"

namespace troupe::grammar::gbnf {
namespace {

constexpr std::size_t units_per_item = 6;

/// A line break is only space: a rule ends where the next one's name and `::=` stand.
class RuleParser {
 public:
  RuleParser(std::string_view text, CompileBudget& budget) : scanner_(text), budget_(budget) {}

  Syntax parse() {
    while (!scanner_.at_end()) read_definition();
    const auto root = index_of_name_.find("root");
    for (const NamedRule& rule : rules_) {
      if (!syntax_.nodes[rule.node].parts.empty()) continue;
      scanner_.refuse(rule.place, fmt::format("the rule `{:.64}` is not defined", rule.name));
    }
    if (root == index_of_name_.end()) {
      throw Refusal("there is no rule named `root`, where a GBNF grammar starts");
    }
    syntax_.root = rules_[root->second].node;
    if (!find_matching(syntax_, false)[syntax_.root]) {
      scanner_.refuse(rules_[root->second].place,
                      "`root` can never finish: each way through it recurses for ever, or meets "
                      "an empty character class");
    }
    return std::move(syntax_);
  }

 private:
  struct NamedRule {
    std::string_view name;
    NodeId node = 0;
    std::size_t place = 0;  // Of its definition, or until then of its first use.
  };

  NamedRule& read_name() {
    const std::size_t place = scanner_.place();
    const std::string_view name = scanner_.name();
    if (name.empty()) refuse_item();
    const auto [known, is_new] = index_of_name_.try_emplace(name, rules_.size());
    if (is_new) rules_.push_back({name, syntax_.add({.kind = Node::Kind::rule}), place});
    return rules_[known->second];
  }

  void read_definition() {
    const std::size_t place = scanner_.place();
    if (!scanner_.at_definition()) {
      scanner_.refuse(place,
                      "expected a rule in GBNF, such as `root ::= \"yes\" | \"no\"`; Lark and "
                      "other notations are not supported");
    }
    NamedRule& rule = read_name();
    const NodeId node = rule.node;
    if (!syntax_.nodes[node].parts.empty()) {
      scanner_.refuse(place, fmt::format("the rule `{:.64}` is defined twice", rule.name));
    }
    rule.place = place;
    scanner_.take("::=");
    const NodeId body = read_choice(0);
    syntax_.nodes[node].parts = {body};
    if (scanner_.at(")")) scanner_.refuse(scanner_.place(), "this `)` closes nothing");
  }

  NodeId read_choice(int depth) {
    std::vector<NodeId> options;
    do {
      budget_.spend(units_per_item);
      std::vector<NodeId> items;
      while (!scanner_.at_end() && !scanner_.at("|") && !scanner_.at(")") &&
             !scanner_.at_definition()) {
        items.push_back(read_repeats(read_item(depth)));
      }
      options.push_back(syntax_.join(Node::Kind::sequence, std::move(items)));
    } while (scanner_.take("|"));
    return syntax_.join(Node::Kind::choice, std::move(options));
  }

  NodeId read_item(int depth) {
    budget_.spend(units_per_item);
    const std::size_t place = scanner_.place();
    if (!scanner_.take("(")) return read_word();
    if (scanner_.at("=")) scanner_.refuse(place, "lookahead, `(= ...)`, is not supported");
    if (depth == max_nesting) {
      scanner_.refuse(place, fmt::format("parentheses nest deeper than {} levels", max_nesting));
    }
    const NodeId group = read_choice(depth + 1);
    if (!scanner_.take(")")) scanner_.refuse(place, "this `(` is never closed");
    return group;
  }

  NodeId read_word() {
    if (scanner_.at("\"")) {
      std::u32string text = scanner_.literal();
      if (text.empty()) return syntax_.add({});
      return syntax_.add({.kind = Node::Kind::literal, .text = std::move(text)});
    }
    if (scanner_.at("[")) {
      return syntax_.add({.kind = Node::Kind::characters, .ranges = scanner_.character_class()});
    }
    if (scanner_.take(".")) {
      return syntax_.add({.kind = Node::Kind::characters, .ranges = {{0, last_character}}});
    }
    return read_name().node;
  }

  NodeId read_repeats(NodeId item) {
    for (;; budget_.spend(units_per_item)) {
      if (scanner_.take("*")) {
        item = syntax_.repeat(item, {0, unlimited});
      } else if (scanner_.take("+")) {
        item = syntax_.repeat(item, {1, unlimited});
      } else if (scanner_.take("?")) {
        item = syntax_.repeat(item, {0, 1});
      } else if (scanner_.at("{")) {
        item = syntax_.repeat(item, scanner_.counts());
      } else {
        return item;
      }
    }
  }

  [[noreturn]] void refuse_item() const {
    const std::size_t place = scanner_.place();
    if (scanner_.at("<") || scanner_.at("!<")) {
      scanner_.refuse(place,
                      "token references, such as `<think>` or `<[1000]>`, are not supported; "
                      "write text in double quotes");
    }
    if (scanner_.at("'")) scanner_.refuse(place, "GBNF writes text in double quotes");
    scanner_.expected("a string, a character class, a rule's name or `(`");
  }

  Scanner scanner_;
  CompileBudget& budget_;
  Syntax syntax_;
  std::vector<NamedRule> rules_;
  std::unordered_map<std::string_view, std::size_t> index_of_name_;
};

}  // namespace

Syntax parse(std::string_view text, CompileBudget& budget) {
  return RuleParser(text, budget).parse();
}

}  // namespace troupe::grammar::gbnf
