#pragma once

#include <string>
#include <string_view>

#include "cli/bench/target.hpp"

namespace troupe::bench {

/// A greedy, streamed request. Members of `extra` replace ours, and a null one removes it.
std::string write_request(Api api, const std::string& model, const Job& job,
                          const json::Object& extra);

/// The message in an error's body, or else the body itself.
std::string error_message(std::string_view body);

/// Takes a reply's chunks or events into a sample.
class ReplyReader {
 public:
  explicit ReplyReader(Sample& sample) : sample_(sample) {}

  /// Throws std::runtime_error when the payload is an error, or no JSON object.
  void read(std::string_view payload, TimePoint arrival);

  /// The stream's last payload has come.
  bool is_done() const { return done_; }

  /// Call it when the stream ends. Throws std::runtime_error unless the reply was whole.
  void finish() const;

 private:
  void read_chunk(const json::Value& chunk, TimePoint arrival);
  void read_event(const json::Value& event, TimePoint arrival);

  Sample& sample_;
  bool finished_ = false;
  bool done_ = false;
};

}  // namespace troupe::bench
