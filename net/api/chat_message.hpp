#pragma once

#include <string>
#include <vector>

#include "actors/events.hpp"
#include "text/json/value.hpp"
#include "text/output/reply_parser.hpp"

namespace troupe::api {

/// One chat choice's reasoning, content and calls, as a `message` or as `delta`s.
class ChatMessage {
 public:
  explicit ChatMessage(output::ReplyParser parser) : parser_(std::move(parser)) {}

  /// Returns whether there is anything to write.
  bool add(const Delta& delta);

  /// Each gives what has come since the last time.
  json::Value write_delta();
  json::Value write_whole();

  bool made_calls() const { return parser_.made_calls(); }

 private:
  struct ToolCall {
    int index = 0;
    std::string name;  // Empty once it has been written.
    std::string arguments;
  };

  void add(output::Pieces pieces);
  void write_rest(json::Value& message, bool with_indexes);

  output::ReplyParser parser_;
  std::string reasoning_;
  std::string content_;
  std::vector<ToolCall> calls_;
  int call_count_ = 0;
};

}  // namespace troupe::api
