#include "text/output/reply_plan.hpp"

#include <algorithm>
#include <utility>

namespace troupe::output {
namespace {

using grammar::Constraint;
using Kind = Constraint::Kind;

constexpr std::string_view python_tag = "<|python_tag|>";
constexpr std::string_view before_name = R"({"name": ")";
constexpr std::string_view after_hermes_name = R"(", "arguments": )";
constexpr std::string_view after_llama_name = R"(", "parameters": )";

/// A list in braces would copy the parts, and their schemas with them.
template <class... Parts>
Constraint combine(Kind kind, Parts... parts) {
  Constraint whole{.kind = kind};
  (whole.parts.push_back(std::move(parts)), ...);
  return whole;
}

Constraint literal(std::string_view text) {
  return {.kind = Kind::literal, .text = std::string(text)};
}

Constraint repeated(Constraint part, int min_count, std::optional<int> max_count) {
  Constraint whole = combine(Kind::repeat, std::move(part));
  whole.min_count = min_count;
  whole.max_count = max_count;
  return whole;
}

Constraint maybe(Constraint part) {
  return repeated(std::move(part), 0, 1);
}

/// {"name": "f", "…": {…}} for any of the tools.
Constraint call_object(ReplyWishes& wishes, std::string_view after_name) {
  Constraint any_tool{.kind = Kind::any_of};
  for (Tool& tool : wishes.tools) {
    Constraint arguments = tool.parameters.is_null()
                               ? literal("{}")
                               : Constraint{.schema = std::move(tool.parameters),
                                            .json = wishes.arguments,
                                            .field = tool.field};
    any_tool.parts.push_back(combine(Kind::sequence, literal(tool.name + std::string(after_name)),
                                     std::move(arguments)));
  }
  return combine(Kind::sequence, literal(before_name), std::move(any_tool), literal("}"));
}

/// Errs towards true.
bool may_look_like_llama_call(const json::Value& schema) {
  if (!schema["$ref"].is_null()) return true;
  if (schema["type"].is_string() && schema["type"] != "object") return false;
  const json::Value& properties = schema["properties"];
  return schema["additionalProperties"] != false || !schema["patternProperties"].is_null() ||
         (!properties["name"].is_null() && !properties["parameters"].is_null());
}

Thinking thinking_after(std::string_view content) {
  const std::size_t opened = content.rfind(think_opener);
  if (opened == std::string_view::npos) {
    return content.empty() ? Thinking::possible : Thinking::none;
  }
  return content.find(think_closer, opened) == std::string_view::npos ? Thinking::open
                                                                      : Thinking::none;
}

/// Enough of the prompt's end to hold a tag, without the white space after that.
std::string prompt_ending(std::span<const TokenId> prompt, const Tokenizer& tokenizer) {
  constexpr std::size_t tokens = 32;
  std::string text;
  for (const TokenId token : prompt.last(std::min(prompt.size(), tokens))) {
    text += tokenizer.bytes(token);
  }
  text.resize(text.find_last_not_of(" \t\r\n") + 1);
  return text;
}

}  // namespace

ReplyPlan::ReplyPlan(ReplyWishes wishes, const TemplateTraits& traits, const Tokenizer& tokenizer)
    : tokenizer_(&tokenizer), knows_think_(traits.mentions_think || tokenizer.find(think_opener)) {
  if (wishes.continued) continued_ = thinking_after(*wishes.continued);
  keep_if_special(think_opener);
  keep_if_special(think_closer);

  std::optional<Constraint> answer;
  const bool is_llama = traits.call_form == CallForm::llama3;
  if (wishes.calls == Calls::optional || wishes.calls == Calls::required) {
    // The built-in prompt spells the tags out, and the model will write them as it read them.
    if (traits.shows_tools) {
      for (const std::string_view text : {call_opener, call_closer}) keep_if_special(text);
    }
    const bool is_ambiguous = wishes.calls == Calls::optional && wishes.format &&
                              may_look_like_llama_call(wishes.format->schema) &&
                              !tokenizer.find(python_tag);
    answer =
        is_llama && !is_ambiguous ? plan_llama(std::move(wishes)) : plan_hermes(std::move(wishes));
    answer->field = "tools";
  } else if (wishes.format) {
    answer = std::move(wishes.format);
  } else if (wishes.calls == Calls::forbidden) {
    const bool is_hermes = traits.call_form == CallForm::hermes;
    if (is_llama) answer = text_without_llama_call();
    if (is_hermes) answer = text_without(call_opener);
    if (!traits.other_opener.empty()) answer = text_without(traits.other_opener);
  }
  may_think_ = knows_think_ || !answer || starts_free_;
  if (answer) answer_ = std::make_shared<const Constraint>(std::move(*answer));
}

std::shared_ptr<const Constraint> ReplyPlan::constraint(std::span<const TokenId> prompt) const {
  const Thinking state = thinking(prompt);
  if (!answer_ || state == Thinking::none) return answer_;
  Constraint thought = combine(
      Kind::sequence, Constraint{.kind = Kind::free_text, .strings = {std::string(think_closer)}},
      tag(think_closer));
  if (!starts_free_) thought.parts.push_back(literal("\n\n"));
  if (state == Thinking::possible) {
    thought.parts.insert(thought.parts.begin(), tag(think_opener));
    thought = maybe(std::move(thought));
  }
  Constraint whole = combine(Kind::sequence, std::move(thought), *answer_);
  whole.field = answer_->field;
  return std::make_shared<const Constraint>(std::move(whole));
}

ReplyParser ReplyPlan::parser(std::span<const TokenId> prompt) const {
  return {thinking(prompt), calls_};
}

ReplyPlan ReplyPlan::without_constraint() const {
  ReplyPlan copy = *this;
  copy.answer_ = nullptr;
  return copy;
}

Thinking ReplyPlan::thinking(std::span<const TokenId> prompt) const {
  if (knows_think_) {
    const std::string ending = prompt_ending(prompt, *tokenizer_);
    if (ending.ends_with(think_opener)) return Thinking::open;
    if (ending.ends_with(think_closer)) return Thinking::none;
  }
  if (continued_ && continued_ != Thinking::possible) return *continued_;
  return may_think_ ? Thinking::possible : Thinking::none;
}

Constraint ReplyPlan::tag(std::string_view text) const {
  const std::optional<TokenId> token = tokenizer_->find(text);
  const bool is_special = token && std::ranges::count(special_markup_, *token) > 0;
  return {.kind = is_special ? Kind::special_token : Kind::literal, .text = std::string(text)};
}

void ReplyPlan::keep_if_special(std::string_view text) {
  const std::optional<TokenId> token = tokenizer_->find(text);
  if (token && tokenizer_->is_special(*token)) special_markup_.push_back(*token);
}

// Nor <think>: the grammar could take it for content while the parser took it for reasoning.
Constraint ReplyPlan::text_without(std::string_view opener) {
  starts_free_ = true;
  return {.kind = Kind::free_text, .strings = {std::string(opener), std::string(think_opener)}};
}

// A call has no tag, so any reply that starts with a brace counts as one.
Constraint ReplyPlan::text_without_llama_call() const {
  const std::string banned = knows_think_ ? "{<" : "{";
  return {.kind = Kind::regex, .text = R"([ \t\r\n]*([^ \t\r\n)" + banned + R"(][\s\S]*)?)"};
}

Constraint ReplyPlan::plan_hermes(ReplyWishes wishes) {
  Constraint calls =
      combine(Kind::sequence, tag(call_opener), literal("\n"),
              call_object(wishes, after_hermes_name), literal("\n"), tag(call_closer));
  if (wishes.parallel) {
    // A newline after each call, not before the later ones, so that no schema is compiled twice.
    calls.parts.push_back(maybe(literal("\n")));
    calls = repeated(std::move(calls), 1, std::nullopt);
  }
  if (wishes.calls == Calls::required) {
    calls_.start = CallSyntax::Start::at_once;
    return calls;
  }
  if (wishes.format) {
    calls_ = {CallSyntax::Start::at_opener, {std::string(call_opener)}};
    return combine(Kind::any_of, std::move(calls), std::move(*wishes.format));
  }
  calls_.start = CallSyntax::Start::at_tag;
  return combine(Kind::sequence, text_without(call_opener), maybe(std::move(calls)));
}

// One call at most: these templates refuse a message with more.
Constraint ReplyPlan::plan_llama(ReplyWishes wishes) {
  Constraint call = call_object(wishes, after_llama_name);
  if (wishes.calls == Calls::required) {
    calls_.start = CallSyntax::Start::at_once;
    return call;
  }
  calls_.start = CallSyntax::Start::at_opener;
  const bool needs_tag = wishes.format && may_look_like_llama_call(wishes.format->schema);
  if (tokenizer_->find(python_tag)) {
    keep_if_special(python_tag);
    calls_.openers.emplace_back(python_tag);
    call =
        combine(Kind::sequence, repeated(tag(python_tag), needs_tag ? 1 : 0, 1), std::move(call));
  }
  if (!wishes.format) {
    calls_.openers.emplace_back("{");
  } else if (!needs_tag) {
    for (const Tool& tool : wishes.tools) {
      calls_.openers.push_back(std::string(before_name) + tool.name +
                               std::string(after_llama_name));
    }
  }
  std::ranges::sort(calls_.openers);
  return combine(Kind::any_of, std::move(call),
                 wishes.format ? std::move(*wishes.format) : text_without_llama_call());
}

}  // namespace troupe::output
