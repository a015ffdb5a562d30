#include "text/grammar/schema/json_schema.hpp"

#include <algorithm>

#include "text/grammar/schema/object_rule.hpp"
#include "text/grammar/schema/plan.hpp"
#include "text/json/writer.hpp"

namespace troupe::grammar {
namespace {

/// Turns a plan's possible values into rules.
class RuleWriter {
 public:
  RuleWriter(Grammar& grammar, const SchemaPlan& plan, const JsonOptions& options,
             CompileBudget& budget)
      : grammar_(grammar),
        plan_(plan),
        budget_(budget),
        flexible_(options.flexible_whitespace),
        punctuation_(Punctuation::add_to(grammar, flexible_)) {}

  Symbol write_all() {
    const Symbol root = symbol_of(plan_.root());
    while (!undefined_.empty()) {
      const ConditionId condition = undefined_.back();
      undefined_.pop_back();
      grammar_.define(symbols_.at(condition), rule_for(plan_.value(condition)));
    }
    return root;
  }

 private:
  /// Rules are defined later, so a deep schema needs no deep stack.
  Symbol symbol_of(ConditionId condition) {
    if (const auto known = symbols_.find(condition); known != symbols_.end()) return known->second;
    const SchemaPlan::Value& value = plan_.value(condition);
    Symbol symbol;
    if (value.arrays.empty() && value.objects.empty()) {
      std::vector<std::vector<Symbol>> choices = scalars(*value.shapes);
      symbol = choices.size() == 1 ? choices[0][0] : grammar_.add(alternatives(std::move(choices)));
    } else {
      symbol = grammar_.declare();
      undefined_.push_back(condition);
    }
    symbols_.emplace(condition, symbol);
    return symbol;
  }

  std::vector<std::vector<Symbol>> scalars(const Shapes& shapes) {
    std::vector<std::vector<Symbol>> choices;
    const auto add = [&](Terminal terminal) {
      budget_.spend(4);
      choices.push_back({grammar_.add(std::move(terminal))});
    };
    if (shapes.null) add("null");
    if (shapes.true_value) add("true");
    if (shapes.false_value) add("false");
    for (const NumberShape& shape : shapes.numbers) add(shape.numbers);
    for (const StringSet& strings : shapes.strings) add(TextTerminal{strings, true});
    if (shapes.listed_strings.size() == 1) {
      add(quoted(shapes.listed_strings.front()));
    } else if (!shapes.listed_strings.empty()) {
      const std::vector<std::string> texts(shapes.listed_strings.begin(),
                                           shapes.listed_strings.end());
      const StringSet listed(one_of_texts(texts));
      budget_.spend(listed.automaton()->bytes() / 32);
      add(TextTerminal{listed, true});
    }
    return choices;
  }

  std::string quoted(std::string_view text) {
    budget_.spend(text.size() / 8);
    std::string out;
    json::append_quoted(out, text);
    return out;
  }

  std::unique_ptr<Rule> rule_for(const SchemaPlan::Value& value) {
    std::vector<std::unique_ptr<Rule>> containers;
    for (const SchemaPlan::Array& array : value.arrays) {
      if (!plan_.possible(array)) continue;
      const bool distinct = array.shape->unique && array.shape->counts.max > 1;
      if (distinct) plan_.check_unique(array);
      containers.push_back(
          array_rule(plan_.layout(array, [&](ConditionId item) { return symbol_of(item); }),
                     distinct, punctuation_));
    }
    for (const SchemaPlan::Object& object : value.objects) {
      if (!plan_.possible(object)) continue;
      const Order written = in_order(object, &ObjectShape::Rank::as_written);
      const Order own_first = in_order(object, &ObjectShape::Rank::own_first);
      containers.push_back(
          object_rule(layout(object, written, value.in_unique_array), punctuation_));
      if (own_first != written)
        containers.push_back(
            object_rule(layout(object, own_first, value.in_unique_array), punctuation_));
    }
    std::vector<std::vector<Symbol>> choices = scalars(*value.shapes);
    if (choices.empty() && containers.size() == 1) return std::move(containers.front());
    for (std::unique_ptr<Rule>& rule : containers)
      choices.push_back({grammar_.add(std::move(rule))});
    return alternatives(std::move(choices));
  }

  using Order = std::vector<const ObjectShape::Property*>;

  Order in_order(const SchemaPlan::Object& object, std::uint32_t ObjectShape::Rank::* rank) const {
    Order order;
    for (const ObjectShape::Property& property : object.shape->properties) {
      if (plan_.possible(property.condition)) order.push_back(&property);
    }
    std::ranges::stable_sort(order, {}, [&](const auto* property) { return property->rank.*rank; });
    return order;
  }

  ObjectLayout layout(const SchemaPlan::Object& object, const Order& order, bool in_unique_array) {
    const ObjectShape& shape = *object.shape;
    ObjectLayout layout{.others = members(object.others),
                        .needed_other = members(object.needed_other),
                        .other_keys = plan_.count_other_keys(object),
                        .counts = shape.counts};
    std::uint32_t required = 0;
    for (const ObjectShape::Property* property : order) {
      budget_.spend(4);
      const Symbol key = grammar_.add(quoted(property->name) + (flexible_ ? "" : ": "));
      layout.named.push_back({key, symbol_of(property->condition), property->required, !flexible_});
      if (!property->required) continue;
      ++required;
      if (property->rank.as_written < ObjectShape::Rank::undeclared) {
        layout.others_from = static_cast<std::uint32_t>(layout.named.size());
      }
    }
    // A repeated key replaces the earlier one, which matters only when that one was counted on.
    layout.others_last = shape.some || shape.counts.min > required + 1;
    layout.distinct = !layout.others.empty() && (layout.others_last || in_unique_array);
    return layout;
  }

  std::vector<ObjectLayout::Member> members(
      const std::vector<SchemaPlan::Object::Region>& regions) {
    std::vector<ObjectLayout::Member> possible;
    for (const auto& [keys, condition] : regions) {
      if (!plan_.possible(condition)) continue;
      possible.push_back({grammar_.add(TextTerminal{keys, true}), symbol_of(condition)});
    }
    return possible;
  }

  Grammar& grammar_;
  const SchemaPlan& plan_;
  CompileBudget& budget_;
  bool flexible_;
  Punctuation punctuation_;
  std::unordered_map<ConditionId, Symbol> symbols_;
  std::vector<ConditionId> undefined_;
};

}  // namespace

Symbol add_json_schema(Grammar& grammar, const json::Value& schema, const JsonOptions& options,
                       CompileBudget& budget) {
  Normalizer normalizer(schema, options, budget);
  const SchemaPlan plan(normalizer, budget);
  return RuleWriter(grammar, plan, options, budget).write_all();
}

}  // namespace troupe::grammar
