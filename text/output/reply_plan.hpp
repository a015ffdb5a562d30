#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "text/grammar/constraint.hpp"
#include "text/output/reply_parser.hpp"
#include "text/template/traits.hpp"
#include "text/tokenizer/tokenizer.hpp"

namespace troupe::output {

struct Tool {
  std::string name;        // Needs no escape in JSON.
  json::Value parameters;  // A schema that allows only objects, or null for `{}`.
  std::string field;       // Of the parameters, for refusals.
};

enum class Calls {
  unoffered,  // The request has no tools.
  forbidden,
  optional,  // Not for `CallForm::other`: such a model would write its own form as content.
  required,
};

/// What a client wants of a chat reply, in no API's words.
struct ReplyWishes {
  std::optional<grammar::Constraint> format;  // A JSON schema, if there may be calls.
  Calls calls = Calls::unoffered;
  std::vector<Tool> tools;  // Those that may be called; at least one, if there may be calls.
  bool parallel = true;
  grammar::JsonOptions arguments;
  std::optional<std::string_view> continued;  // The content that the reply goes on with.
};

/// A reply's constraint and its parser, made together so that they agree. Immutable.
class ReplyPlan {
 public:
  /// The tokenizer must outlive the plan.
  ReplyPlan(ReplyWishes wishes, const TemplateTraits& traits, const Tokenizer& tokenizer);

  /// Otherwise any prompt, even an empty one, gives the same constraint.
  bool constraint_needs_prompt() const { return answer_ && knows_think_; }
  /// Null for a free reply.
  std::shared_ptr<const grammar::Constraint> constraint(std::span<const TokenId> prompt) const;
  /// The plan must outlive the parser.
  ReplyParser parser(std::span<const TokenId> prompt) const;

  /// A copy that gives only parsers, so that a queued request need not keep its schemas.
  ReplyPlan without_constraint() const;

  /// Markup that the vocabulary counts as special, which the parser must see all the same.
  const std::vector<TokenId>& special_markup() const { return special_markup_; }

 private:
  Thinking thinking(std::span<const TokenId> prompt) const;
  grammar::Constraint tag(std::string_view text) const;
  void keep_if_special(std::string_view text);

  grammar::Constraint text_without(std::string_view opener);
  grammar::Constraint text_without_llama_call() const;
  grammar::Constraint plan_hermes(ReplyWishes wishes);
  grammar::Constraint plan_llama(ReplyWishes wishes);

  const Tokenizer* tokenizer_;
  bool knows_think_;
  std::optional<Thinking> continued_;
  std::vector<TokenId> special_markup_;
  std::shared_ptr<const grammar::Constraint> answer_;  // What follows any reasoning.
  bool starts_free_ = false;                           // It starts with text of the model's own.
  bool may_think_ = false;                             // Unless the prompt says otherwise.
  CallSyntax calls_;
};

}  // namespace troupe::output
