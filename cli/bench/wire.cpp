#include "cli/bench/wire.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <stdexcept>

#include "text/json/parse.hpp"
#include "text/json/writer.hpp"

namespace troupe::bench {
namespace {

// Ends a stream that ignores max_tokens before it fills the memory.
constexpr std::size_t max_deliveries = 4'000'000;

json::Value named_schema(const json::Value& schema) {
  return json::Object{{"name", "bench"}, {"schema", schema}};
}

json::Value write_response_create(const Job& job) {
  json::Value body = json::Object{{"type", "response.create"},
                                  {"input", job.as_messages()},
                                  {"max_output_tokens", job.max_tokens},
                                  {"store", false}};
  if (job.schema != nullptr) {
    json::Value format = named_schema(*job.schema);
    format.set("type", "json_schema");
    body.set("text", json::Object{{"format", std::move(format)}});
  }
  return body;
}

json::Value write_completion(Api api, const Job& job) {
  json::Value body = json::Object{{"max_tokens", job.max_tokens},
                                  {"stream", true},
                                  {"stream_options", json::Object{{"include_usage", true}}}};
  if (api == Api::chat) {
    body.set("messages", job.as_messages());
  } else {
    body.set("prompt", job.prompt);
  }
  if (job.schema != nullptr) {
    body.set("response_format",
             json::Object{{"type", "json_schema"}, {"json_schema", named_schema(*job.schema)}});
    if (api == Api::completions) body.set("json_schema", *job.schema);  // llama.cpp's spelling.
  }
  return body;
}

std::string message_of(const json::Value& body) {
  for (const json::Value* place :
       {&body["error"]["message"], &body["error"], &body["message"], &body["detail"]}) {
    if (place->is_string()) return place->as_string();
  }
  return json::dump(body);
}

[[noreturn]] void throw_error(const json::Value& body) {
  const json::Value& status = body["status"];
  throw std::runtime_error(status.is_integer()
                               ? fmt::format("error {}: {}", status.as_integer(), message_of(body))
                               : "error in the stream: " + message_of(body));
}

bool is_text(const json::Value& value) {
  return value.is_string() && !value.as_string().empty();
}

bool holds_tokens(const json::Value& choice) {
  const json::Value& delta = choice["delta"];
  const json::Value& calls = delta["tool_calls"];
  return is_text(choice["text"]) || is_text(delta["content"]) || is_text(delta["reasoning"]) ||
         is_text(delta["reasoning_content"]) || is_text(delta["refusal"]) ||
         (calls.is_array() && !calls.as_array().empty());
}

void read_count(const json::Value& value, std::optional<int>& count) {
  if (!value.is_number()) return;
  const double number = value.as_number();
  if (number >= 0 && number <= std::numeric_limits<int>::max()) count = static_cast<int>(number);
}

}  // namespace

std::string write_request(Api api, const std::string& model, const Job& job,
                          const json::Object& extra) {
  json::Value body =
      api == Api::websocket ? write_response_create(job) : write_completion(api, job);
  body.set("model", model);
  body.set("temperature", 0);
  if (job.exact_length) {
    body.set("ignore_eos", true);
    body.set("skip_special_tokens", false);  // An ignored end token must be seen to be timed.
  }
  for (const auto& [key, value] : extra) body.set(key, value);
  json::Object members = body.as_object();
  std::erase_if(members, [](const json::Member& member) { return member.second.is_null(); });
  return json::dump(std::move(members));
}

std::string error_message(std::string_view body) {
  try {
    return message_of(json::parse(body));
  } catch (const json::Error&) {
    return std::string(body);
  }
}

void ReplyReader::read(std::string_view payload, TimePoint arrival) {
  if (done_ || payload.empty()) return;
  if (payload.starts_with("[DONE]")) {
    done_ = true;
    return;
  }
  json::Value value;
  try {
    value = json::parse(payload);
  } catch (const json::Error&) {  // Reported below.
  }
  if (!value.is_object()) {
    throw std::runtime_error("the stream holds no JSON object: " + std::string(payload));
  }
  if (!value["error"].is_null() || value["type"] == "error" || value["object"] == "error") {
    throw_error(value);
  }
  if (value["type"].is_string() && value["choices"].is_null()) {
    read_event(value, arrival);
  } else {
    read_chunk(value, arrival);
  }
  if (sample_.deliveries.size() > max_deliveries) {
    throw std::runtime_error(fmt::format("the reply has more than {} chunks", max_deliveries));
  }
}

// Usage counts the model's end token, which has no text, so a reply that stops by itself delivers
// its last token with the news of that.
void ReplyReader::read_chunk(const json::Value& chunk, TimePoint arrival) {
  const json::Value& usage = chunk["usage"];
  read_count(usage["prompt_tokens"], sample_.prompt_tokens);
  read_count(usage["completion_tokens"], sample_.output_tokens);
  read_count(usage["prompt_tokens_details"]["cached_tokens"], sample_.cached_tokens);

  const json::Value& choices = chunk["choices"];
  if (!choices.is_array() || choices.as_array().empty()) return;
  const json::Value& choice = choices.as_array().front();
  const json::Value& reason = choice["finish_reason"];
  if (reason == "abort" || reason == "error") {
    throw std::runtime_error("the reply ended with finish_reason " + reason.as_string());
  }
  if (holds_tokens(choice) || (reason == "stop" && !finished_)) {
    sample_.deliveries.push_back(arrival);
  }
  finished_ = finished_ || is_text(reason);
}

void ReplyReader::read_event(const json::Value& event, TimePoint arrival) {
  const std::string& type = event["type"].as_string();
  const json::Value& response = event["response"];
  if (type == "response.failed") throw_error(response);
  if (type.ends_with(".delta") && is_text(event["delta"])) sample_.deliveries.push_back(arrival);
  if (type != "response.completed" && type != "response.incomplete") return;

  const json::Value& details = response["incomplete_details"];
  if (details["cancelled"] == true) throw std::runtime_error("the server cancelled the reply");
  if (type == "response.completed") sample_.deliveries.push_back(arrival);
  const json::Value& usage = response["usage"];
  read_count(usage["input_tokens"], sample_.prompt_tokens);
  read_count(usage["output_tokens"], sample_.output_tokens);
  read_count(usage["input_tokens_details"]["cached_tokens"], sample_.cached_tokens);
  done_ = true;
}

void ReplyReader::finish() const {
  if (!finished_ && !done_) throw std::runtime_error("the stream ended before the reply did");
  if (sample_.deliveries.empty() && sample_.output_tokens.value_or(0) == 0) {
    throw std::runtime_error("the reply held no token");
  }
}

}  // namespace troupe::bench
