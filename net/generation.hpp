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
  /// Nothing is delivered before this returns, or before every prompt has been admitted.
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
  /// One of the call's requests.
  struct Submission {
    RequestHandle handle;  // Empty once the request has ended.
    bool admitted = false;
    std::vector<TokenId> prompt;
  };

  void receive(std::size_t request, Event event);
  void admit(std::size_t request, std::vector<TokenId> prompt);
  void forward(std::size_t request, Delta delta);
  void complete(std::size_t request, const Completed& completed);

  api::Call call_;
  Delivery delivery_;
  std::vector<Submission> submissions_;
  std::size_t unadmitted_;
  std::size_t uncompleted_;
  std::vector<std::pair<std::size_t, Delta>> early_deltas_;  // While other prompts await admission.
  Usage usage_;
  bool ended_ = false;
};

}  // namespace troupe::net
