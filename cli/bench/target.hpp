#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cli/bench/sample.hpp"
#include "gpu/backend.hpp"
#include "text/json/value.hpp"

namespace troupe::bench {

enum class Api { completions, chat, websocket };

/// One request to send.
struct Job {
  std::string prompt;
  json::Array messages;  // In place of `prompt`, unless empty.
  int max_tokens = 0;
  bool exact_length = false;  // The model's end token does not end the reply.
  const json::Value* schema = nullptr;

  json::Array as_messages() const {
    if (!messages.empty()) return messages;
    return {json::Value(json::Object{{"role", "user"}, {"content", prompt}})};
  }
};

/// Runs one request at a time.
class Connection {
 public:
  virtual ~Connection() = default;

  /// Blocks until the reply ends, and adds its deliveries and counts to `sample`.
  /// Throws std::runtime_error with the cause of a failure.
  virtual void exchange(const Job& job, Sample& sample) = 0;
};

struct TargetInfo {
  std::string url;  // Empty in process.
  std::string model;
  Api api = Api::completions;
  std::optional<DeviceReport> device;  // In process.
};

/// A server, or an engine in this process.
class Target {
 public:
  virtual ~Target() = default;

  virtual TargetInfo info() const = 0;
  /// The connection must not outlive the target.
  virtual std::unique_ptr<Connection> connect() = 0;
};

}  // namespace troupe::bench
