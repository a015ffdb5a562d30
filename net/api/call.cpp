#include "net/api/call.hpp"

#include "text/json/writer.hpp"

namespace troupe::api {
namespace {

void replace_first(std::string& text, std::string_view from, std::string_view to) {
  if (const auto place = text.find(from); place != std::string::npos) {
    text.replace(place, from.size(), to);
  }
}

}  // namespace

Error FieldNames::translate(RequestError error) const {
  if (error.param == "prompt") error.param = prompt;
  if (error.param == "max_tokens") error.param = max_tokens;
  if (error.param == "top_logprobs") error.param = top_logprobs;
  replace_first(error.message, "max_tokens", max_tokens);
  replace_first(error.message, "top_logprobs", top_logprobs);
  return Error(error);
}

std::string sse_text(const Payloads& payloads, SseStyle style) {
  std::string text;
  for (const json::Value& payload : payloads) {
    if (style == SseStyle::named_events) text += "event: " + payload["type"].as_string() + '\n';
    text += "data: ";
    json::append(text, payload);
    text += "\n\n";
  }
  return text;
}

std::string sse_ending(SseStyle style) {
  return style == SseStyle::chunks ? "data: [DONE]\n\n" : "";
}

}  // namespace troupe::api
