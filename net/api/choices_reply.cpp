#include "net/api/choices_reply.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "net/api/stamps.hpp"
#include "net/api/token_json.hpp"

namespace troupe::api {
namespace {

json::Value finish_reason(const std::optional<Finish>& finish, bool made_calls) {
  if (!finish) return nullptr;
  if (finish->reason == FinishReason::cancelled) return "abort";
  if (finish->reason == FinishReason::length) return "length";
  return made_calls ? "tool_calls" : "stop";
}

json::Value write_usage(const Usage& usage) {
  return json::Object{
      {"prompt_tokens", usage.prompt_tokens},
      {"completion_tokens", usage.completion_tokens},
      {"total_tokens", usage.prompt_tokens + usage.completion_tokens},
      {"prompt_tokens_details", json::Object{{"cached_tokens", usage.cached_tokens}}}};
}

void merge(Delta& into, Delta more) {
  into.text += more.text;
  std::ranges::move(more.tokens, std::back_inserter(into.tokens));
  std::ranges::move(more.prompt_scores, std::back_inserter(into.prompt_scores));
  into.finish = std::move(more.finish);
}

}  // namespace

ChoicesReply::Options ChoicesReply::read_options(const Field& body, const Request& request) {
  Options options;
  options.id = request.id;
  options.n = request.n;
  options.stream = body["stream"].boolean().value_or(false);
  options.include_usage = body["stream_options"]["include_usage"].boolean().value_or(false);
  options.logprobs = request.top_logprobs.has_value();
  options.token_ids = body["return_token_ids"].boolean().value_or(false);
  return options;
}

ChoicesReply::ChoicesReply(Options options, const ModelInfo& model)
    : options_(std::move(options)), model_(&model), created_(unix_seconds()) {}

Payloads ChoicesReply::begin(std::vector<std::vector<TokenId>> prompts) {
  prompts_ = std::move(prompts);
  for (std::size_t prompt = 0; prompt < prompts_.size(); ++prompt) {
    for (int choice = 0; choice < options_.n; ++choice) {
      parts_.push_back({.prompt = prompt, .index = parts_.size()});
    }
  }
  unfinished_ = parts_.size();
  return {};
}

Payloads ChoicesReply::add(Delta delta) {
  Part& part = parts_.at(delta.choice);
  const bool has_text = take_text(delta);
  merge(part.delta, std::move(delta));
  const bool has_news =
      part.is_first || part.delta.finish || has_text || options_.logprobs || options_.token_ids;
  if (!options_.stream || !has_news) return {};

  if (json::Value announcement = part.is_first ? write_announcement() : nullptr;
      !announcement.is_null()) {
    announcement.set("index", part.index);
    held_.push_back(write_envelope(json::Array{std::move(announcement)}));
  }
  json::Array choices;
  choices.push_back(write_choice(part));
  held_.push_back(write_envelope(std::move(choices)));
  if (part.delta.finish) --unfinished_;
  part.is_first = false;
  part.delta = {};
  return unfinished_ == 0 ? Payloads{} : std::exchange(held_, {});
}

Payloads ChoicesReply::complete(const Usage& usage, const Timings& timings) {
  Payloads payloads = std::exchange(held_, {});
  const bool with_usage = !options_.stream || options_.include_usage;
  if (with_usage || payloads.empty()) {
    json::Array choices;
    if (!options_.stream) {
      for (const Part& part : parts_) choices.push_back(write_choice(part));
    }
    payloads.push_back(write_envelope(std::move(choices)));
  }
  if (with_usage) payloads.back().set("usage", write_usage(usage));
  payloads.back().set("timings", to_json(timings));
  return payloads;
}

Payloads ChoicesReply::fail(const Error& error) {
  held_.push_back(error.body());
  return std::exchange(held_, {});
}

json::Value ChoicesReply::write_choice(const Part& part) {
  json::Value choice;
  choice.set("index", part.index);
  write_content(part, choice);
  choice.set("finish_reason", finish_reason(part.delta.finish, made_calls(part)));
  if (part.delta.finish) choice.set("stop_reason", stop_reason(part.delta.finish));
  if (options_.token_ids) choice.set("token_ids", id_list(part.delta.tokens));
  return choice;
}

json::Value ChoicesReply::write_envelope(json::Array choices) {
  json::Value envelope = json::Object{{"id", options_.id},
                                      {"object", options_.object},
                                      {"created", created_},
                                      {"model", model_->name}};
  envelope.set("choices", std::move(choices));
  if (!std::exchange(opened_, true)) write_opening(envelope);
  return envelope;
}

}  // namespace troupe::api
