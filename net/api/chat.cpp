#include "net/api/chat.hpp"

#include "net/api/choices_reply.hpp"
#include "net/api/common_fields.hpp"
#include "net/api/limits.hpp"
#include "net/api/messages.hpp"
#include "net/api/output_format.hpp"
#include "net/api/stamps.hpp"
#include "net/api/token_json.hpp"

namespace troupe::api {
namespace {

class ChatReply final : public ChoicesReply {
 public:
  ChatReply(Options options, const ModelInfo& model) : ChoicesReply(std::move(options), model) {}

 private:
  void write_content(const Part& part, json::Value& choice) override {
    json::Value message;
    if (!options().stream) message.set("role", "assistant");
    message.set("content", part.delta.text);
    choice.set(options().stream ? "delta" : "message", std::move(message));

    json::Value logprobs;
    if (options().logprobs) {
      logprobs.set("content", logprob_entries(tokenizer(), part.delta.tokens));
    }
    choice.set("logprobs", std::move(logprobs));
  }

  // Apart from the first token, whose logprob the official client would otherwise count twice.
  json::Value write_announcement() const override {
    return json::Object{{"delta", json::Object{{"role", "assistant"}, {"content", ""}}},
                        {"logprobs", nullptr},
                        {"finish_reason", nullptr}};
  }

  void write_opening(json::Value& envelope) const override {
    if (options().token_ids) envelope.set("prompt_token_ids", id_list(prompt(0)));
  }
};

void refuse_unsupported_chat_fields(const Field& body) {
  require_no_tool_calls(body["tools"], body["tool_choice"]);
  require_no_tool_calls(body["functions"], body["function_call"]);
  require_default_verbosity(body["verbosity"]);
  body["audio"].forbid("audio");
  body["web_search_options"].forbid("web search");
  body["store"].forbid("stored chat completions");
  body["echo"].forbid("echo in chat");
  for (const Field& modality : body["modalities"].items(max_list_entries)) {
    if (modality.string() != "text") modality.reject_unsupported("output other than text");
  }
}

std::optional<int> read_chat_logprobs(const Field& body) {
  const int count = body["top_logprobs"].integer().value_or(0);
  if (body["logprobs"].boolean().value_or(false)) return count;
  if (count != 0) body["top_logprobs"].reject("needs logprobs to be true");
  return std::nullopt;
}

}  // namespace

Call parse_chat(const json::Value& json_body, const ModelInfo& model) {
  const Field body(json_body);
  Request request = read_common_fields(body, model);
  refuse_unsupported_chat_fields(body);
  if (auto format = read_output_format(body)) {
    request.constraint = std::make_shared<const grammar::Constraint>(std::move(*format));
  }
  request.id = random_id("chatcmpl-");
  request.prompt = read_chat_conversation(body);
  request.top_logprobs = read_chat_logprobs(body);

  Call call;
  call.names.prompt = "messages";
  if (body["max_completion_tokens"].present()) call.names.max_tokens = "max_completion_tokens";
  request.max_tokens = read_positive(body[call.names.max_tokens]);

  ChoicesReply::Options options = ChoicesReply::read_options(body, request);
  options.object = options.stream ? "chat.completion.chunk" : "chat.completion";
  call.stream = options.stream;
  call.reply = std::make_unique<ChatReply>(std::move(options), model);
  call.request = std::move(request);
  return call;
}

}  // namespace troupe::api
