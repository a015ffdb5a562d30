#include "net/api/chat_message.hpp"

#include <utility>

#include "net/api/stamps.hpp"

namespace troupe::api {

bool ChatMessage::add(const Delta& delta) {
  add(parser_.push(delta.text));
  if (delta.finish) add(parser_.finish(/*cut=*/delta.finish->reason != FinishReason::stop));
  return !reasoning_.empty() || !content_.empty() || !calls_.empty();
}

void ChatMessage::add(output::Pieces pieces) {
  using Kind = output::Piece::Kind;
  for (output::Piece& piece : pieces) {
    if (piece.kind == Kind::reasoning) reasoning_ += piece.text;
    if (piece.kind == Kind::content) content_ += piece.text;
    if (piece.kind == Kind::arguments) {
      if (calls_.empty()) calls_.push_back({.index = call_count_ - 1});
      calls_.back().arguments += piece.text;
    }
    if (piece.kind == Kind::call) calls_.push_back({call_count_++, std::move(piece.text)});
  }
}

json::Value ChatMessage::write_delta() {
  json::Value delta;
  if (!content_.empty() || (reasoning_.empty() && calls_.empty())) {
    delta.set("content", std::exchange(content_, {}));
  }
  write_rest(delta, /*with_indexes=*/true);
  return delta;
}

json::Value ChatMessage::write_whole() {
  json::Value message = json::Object{{"role", "assistant"}, {"content", nullptr}};
  if (!content_.empty() || calls_.empty()) message.set("content", std::exchange(content_, {}));
  write_rest(message, /*with_indexes=*/false);
  return message;
}

void ChatMessage::write_rest(json::Value& message, bool with_indexes) {
  if (!reasoning_.empty()) {
    message.set("reasoning", reasoning_);
    message.set("reasoning_content", std::exchange(reasoning_, {}));
  }
  json::Array calls;
  for (ToolCall& call : std::exchange(calls_, {})) {
    json::Value written;
    json::Value function;
    if (with_indexes) written.set("index", call.index);
    if (!call.name.empty()) {
      written.set("id", random_id("call_"));
      written.set("type", "function");
      function.set("name", std::move(call.name));
    }
    function.set("arguments", std::move(call.arguments));
    written.set("function", std::move(function));
    calls.push_back(std::move(written));
  }
  if (!calls.empty()) message.set("tool_calls", std::move(calls));
}

}  // namespace troupe::api
