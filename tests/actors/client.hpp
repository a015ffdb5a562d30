#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>

#include "actors/engine.hpp"

namespace troupe::testing {

/// Submits one request and collects its events. A wait that lasts minutes throws.
class Client {
 public:
  Client(Engine& engine, Request request);

  void wait_until_admitted();
  void wait_for_tokens(std::size_t count);
  /// These wait for the end, and throw when it is of the other kind.
  Completed completed();
  RequestError error();

  std::vector<Event> events();
  std::vector<SampledToken> tokens(int choice = 0);  // After the prompt scores, if any.
  std::string text(int choice = 0);
  Finish finish(int choice = 0);
  std::vector<std::string> note_codes();

  RequestHandle handle;

 private:
  struct Log {
    std::mutex mutex;
    std::condition_variable grew;
    std::vector<Event> events;
  };

  void wait_until(const std::function<bool(const std::vector<Event>&)>& done);
  Event last_event();
  std::vector<Delta> deltas(int choice);

  std::shared_ptr<Log> log_ = std::make_shared<Log>();
};

std::string scrape(Engine& engine);
/// The value of the one series whose line starts with `name` and holds `label`.
double metric(Engine& engine, const std::string& name, const std::string& label = "");

}  // namespace troupe::testing
