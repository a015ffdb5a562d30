#include "net/api/responses_reply.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "net/api/messages.hpp"
#include "net/api/stamps.hpp"
#include "net/api/token_json.hpp"
#include "text/json/writer.hpp"

namespace troupe::api {
namespace {

json::Value write_response_usage(const Usage& usage) {
  return json::Object{{"input_tokens", usage.prompt_tokens},
                      {"input_tokens_details", json::Object{{"cached_tokens", usage.cached_tokens},
                                                            {"cache_write_tokens", 0}}},
                      {"output_tokens", usage.completion_tokens},
                      {"output_tokens_details", json::Object{{"reasoning_tokens", 0}}},
                      {"total_tokens", usage.prompt_tokens + usage.completion_tokens}};
}

/// Typed clients hold `reason` to a closed list, which has no word for a cancel.
json::Value write_incomplete_details(FinishReason reason) {
  if (reason == FinishReason::length) return json::Object{{"reason", "max_output_tokens"}};
  return json::Object{{"reason", nullptr}, {"cancelled", true}};
}

/// A response has at most one item, a message with one text part, opened by the first token.
class ResponsesReply final : public Reply {
 public:
  ResponsesReply(ResponsePlan plan, const Tokenizer& tokenizer, ResponseContext context)
      : plan_(std::move(plan)), tokenizer_(&tokenizer), context_(std::move(context)) {}

  Payloads begin(std::vector<std::vector<TokenId>> prompts) override {
    prompt_ = std::move(prompts.front());
    emit("response.created", {}, "response", write_response("in_progress"));
    emit("response.in_progress", {}, "response", write_response("in_progress"));
    return std::exchange(events_, {});
  }

  Payloads add(Delta delta) override {
    if (!has_item() && !delta.tokens.empty()) open_item();
    text_ += delta.text;
    std::ranges::move(delta.tokens, std::back_inserter(tokens_));
    finish_ = std::move(delta.finish);
    // Tokens whose text is held go out with the next text, or at the end.
    const bool owes_tokens = (plan_.logprobs || plan_.token_ids) && sent_tokens_ < tokens_.size();
    if (plan_.stream && (!delta.text.empty() || (finish_ && owes_tokens))) {
      emit_text(std::move(delta.text));
    }
    return std::exchange(events_, {});
  }

  Payloads complete(const Usage& usage, const Timings& timings) override {
    FinishReason reason = finish_ ? finish_->reason : FinishReason::cancelled;
    if (!plan_.generate && reason == FinishReason::length) reason = FinishReason::stop;
    const std::string status = reason == FinishReason::stop ? "completed" : "incomplete";
    if (plan_.stream && has_item()) close_item(status);

    json::Value response = write_response(status);
    if (reason == FinishReason::stop) {
      response.set("completed_at", unix_seconds());
    } else {
      response.set("incomplete_details", write_incomplete_details(reason));
    }
    response.set("stop_reason", stop_reason(finish_));
    if (plan_.token_ids) {
      response.set("prompt_token_ids", id_list(prompt_));
      response.set("token_ids", id_list(tokens_));
    }
    response.set("usage", write_response_usage(usage));
    response.set("timings", to_json(timings));
    remember(response);
    if (plan_.stream) {
      emit("response." + status, {}, "response", std::move(response));
    } else {
      events_.push_back(std::move(response));
    }
    return std::exchange(events_, {});
  }

  Payloads fail(const Error& error) override {
    json::Value details = error.details();
    details.set("code", "server_error");  // This too is from a closed list.
    json::Value response = write_response("failed");
    response.set("error", std::move(details));
    emit("response.failed", {}, "response", std::move(response));
    return std::exchange(events_, {});
  }

 private:
  bool has_item() const { return !item_id_.empty(); }

  json::Object item_place() const { return {{"output_index", 0}}; }
  json::Object part_place() const {
    return {{"item_id", item_id_}, {"output_index", 0}, {"content_index", 0}};
  }

  void emit(std::string_view type, json::Object place, std::string_view key, json::Value value) {
    if (!plan_.stream) return;
    json::Object event{{"type", type}, {"sequence_number", sequence_number_++}};
    std::ranges::move(place, std::back_inserter(event));
    event.emplace_back(key, std::move(value));
    events_.emplace_back(std::move(event));
  }

  void open_item() {
    item_id_ = random_id("msg_");
    emit("response.output_item.added", item_place(), "item", write_item("in_progress"));
    emit("response.content_part.added", part_place(), "part", write_part());
  }

  void emit_text(std::string text) {
    const auto tokens = std::span(tokens_).subspan(std::exchange(sent_tokens_, tokens_.size()));
    emit("response.output_text.delta", part_place(), "delta", std::move(text));
    events_.back().set("logprobs", write_logprobs(tokens));
    if (plan_.token_ids) events_.back().set("token_ids", id_list(tokens));
  }

  void close_item(std::string_view status) {
    emit("response.output_text.done", part_place(), "text", text_);
    events_.back().set("logprobs", write_logprobs(tokens_));
    emit("response.content_part.done", part_place(), "part", write_part());
    emit("response.output_item.done", item_place(), "item", write_item(status));
  }

  json::Array write_logprobs(std::span<const SampledToken> tokens) const {
    return plan_.logprobs ? logprob_entries(*tokenizer_, tokens) : json::Array{};
  }

  json::Value write_part() const {
    json::Value part =
        json::Object{{"type", "output_text"}, {"text", text_}, {"annotations", json::Array{}}};
    part.set("logprobs", write_logprobs(tokens_));
    return part;
  }

  json::Value write_item(std::string_view status) const {
    json::Array content;
    if (status != "in_progress") content.push_back(write_part());
    json::Value item = json::Object{
        {"id", item_id_}, {"type", "message"}, {"role", "assistant"}, {"status", status}};
    item.set("content", std::move(content));
    return item;
  }

  json::Value write_response(std::string_view status) const {
    json::Array output;
    if (has_item()) output.push_back(write_item(status == "completed" ? status : "incomplete"));
    json::Value response = plan_.settings;
    response.set("status", status);
    response.set("output", std::move(output));
    for (const char* key : {"error", "incomplete_details", "usage"}) response.set(key, nullptr);
    return response;
  }

  void remember(const json::Value& response) {
    json::Array& messages = plan_.history;
    if (plan_.continues_message && !messages.empty()) {
      messages.back().set("content", messages.back()["content"].as_string() + text_);
    } else if (has_item()) {
      messages.push_back(make_message("assistant", text_));
    }
    const bool stored = response["store"].as_bool();
    const auto ended = std::make_shared<const EndedResponse>(
        EndedResponse{.id = response["id"].as_string(),
                      .messages = json::dump(std::move(messages)),
                      .body = stored ? json::dump(response) : ""});
    if (stored) context_.store->add(ended);
    if (context_.keep_in_lane) context_.keep_in_lane(ended);
  }

  ResponsePlan plan_;
  const Tokenizer* tokenizer_;
  ResponseContext context_;
  std::vector<TokenId> prompt_;
  std::string item_id_;
  std::string text_;
  std::vector<SampledToken> tokens_;
  std::size_t sent_tokens_ = 0;
  std::optional<Finish> finish_;
  int sequence_number_ = 0;
  Payloads events_;
};

}  // namespace

std::unique_ptr<Reply> make_responses_reply(ResponsePlan plan, const Tokenizer& tokenizer,
                                            ResponseContext context) {
  return std::make_unique<ResponsesReply>(std::move(plan), tokenizer, std::move(context));
}

}  // namespace troupe::api
