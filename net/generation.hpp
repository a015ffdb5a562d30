#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "net/api/call.hpp"
#include "net/services.hpp"

namespace troupe::net {

/// Where a call's reply goes. Either `refuse` comes alone, or `send` and then `end`.
/// `refuse` and `end` may drop the generation.
struct Delivery {
  std::function<void(const api::Error&)> refuse;
  std::function<void(api::Payloads, std::function<void()> on_written)> send;
  std::function<void()> end;
};

/// One call on its way through the engine, whatever the transport. It has a single owner, and
/// dropping it cancels its work.
class Generation : public std::enable_shared_from_this<Generation> {
 public:
  /// Nothing is delivered before this returns, or before the request has been admitted.
  static std::shared_ptr<Generation> start(Services& services, api::Call call,
                                           TimePoint received_at, Delivery delivery);

  Generation(api::Call call, Delivery delivery);
  ~Generation();
  Generation(const Generation&) = delete;
  Generation& operator=(const Generation&) = delete;

  /// The reply goes on to its regular end, with what has been generated so far.
  void cancel() const;

  /// Ends the reply now, with an error.
  void fail(const api::Error& error);

 private:
  void receive(Event event);
  void begin(std::vector<std::vector<TokenId>> prompts);
  void forward(Delta delta);
  void complete(const Completed& completed);

  api::Call call_;
  Delivery delivery_;
  RequestHandle handle_;  // Empty once the request has completed.
  std::size_t prompt_count_;
  bool begun_ = false;
  bool ended_ = false;
};

}  // namespace troupe::net
