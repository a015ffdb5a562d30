#include "net/generation.hpp"

#include <spdlog/spdlog.h>

namespace troupe::net {

std::shared_ptr<Generation> Generation::start(Services& services, api::Call call,
                                              TimePoint received_at, Delivery delivery) {
  const auto generation = std::make_shared<Generation>(std::move(call), std::move(delivery));
  std::vector<Request> requests = std::move(generation->call_.requests);
  for (std::size_t index = 0; index < requests.size(); ++index) {
    requests[index].paced = generation->call_.stream;
    requests[index].received_at = received_at;
    // Only a weak pointer crosses threads, so a late event keeps nothing alive and finds nothing.
    auto sink = [post = services.post, weak = std::weak_ptr(generation), index](Event event) {
      post([weak, index, event = std::move(event)]() mutable {
        if (const auto self = weak.lock()) self->receive(index, std::move(event));
      });
    };
    generation->submissions_[index].handle =
        services.engine.submit(std::move(requests[index]), std::move(sink));
  }
  return generation;
}

Generation::Generation(api::Call call, Delivery delivery)
    : call_(std::move(call)),
      delivery_(std::move(delivery)),
      submissions_(call_.requests.size()),
      unadmitted_(submissions_.size()),
      uncompleted_(submissions_.size()) {}

Generation::~Generation() {
  if (!ended_) cancel();
}

void Generation::cancel() const {
  for (const Submission& submission : submissions_) submission.handle.cancel();
}

void Generation::fail(const api::Error& error) {
  if (std::exchange(ended_, true)) return;
  const auto keep_alive = shared_from_this();
  cancel();
  if (call_.stream && unadmitted_ == 0) {
    delivery_.send(call_.reply->fail(error), {});
    delivery_.end();
  } else {
    delivery_.refuse(error);
  }
}

void Generation::receive(std::size_t request, Event event) {
  if (ended_) return;
  try {
    if (auto* admitted = std::get_if<Admitted>(&event)) {
      admit(request, std::move(admitted->prompt));
    } else if (auto* delta = std::get_if<Delta>(&event)) {
      forward(request, std::move(*delta));
    } else if (const auto* completed = std::get_if<Completed>(&event)) {
      complete(request, *completed);
    } else {
      fail(call_.names.translate(std::get<Failed>(event).error));
    }
  } catch (const std::exception& error) {
    spdlog::error("Cannot write a reply: {}", error.what());
    fail(api::internal_error());
  }
}

void Generation::admit(std::size_t request, std::vector<TokenId> prompt) {
  if (std::exchange(submissions_[request].admitted, true)) return;
  submissions_[request].prompt = std::move(prompt);
  if (--unadmitted_ > 0) return;

  std::vector<std::vector<TokenId>> prompts;
  for (Submission& submission : submissions_) prompts.push_back(std::move(submission.prompt));
  api::Payloads opening = call_.reply->begin(std::move(prompts));
  if (call_.stream) delivery_.send(std::move(opening), {});
  for (auto& [index, delta] : std::exchange(early_deltas_, {})) forward(index, std::move(delta));
}

void Generation::forward(std::size_t request, Delta delta) {
  if (unadmitted_ > 0) {
    early_deltas_.emplace_back(request, std::move(delta));
    return;
  }
  auto acknowledge = [weak = weak_from_this(), request, choice = delta.choice,
                      tokens = static_cast<int>(delta.tokens.size())] {
    if (const auto self = weak.lock())
      self->submissions_[request].handle.acknowledge(choice, tokens);
  };
  api::Payloads payloads = call_.reply->add(request, std::move(delta));
  if (call_.stream) delivery_.send(std::move(payloads), std::move(acknowledge));
}

void Generation::complete(std::size_t request, const Completed& completed) {
  admit(request, {});  // A request that is cancelled early completes without admission.
  submissions_[request].handle = {};
  usage_.prompt_tokens += completed.usage.prompt_tokens;
  usage_.completion_tokens += completed.usage.completion_tokens;
  usage_.cached_tokens += completed.usage.cached_tokens;
  if (--uncompleted_ > 0) return;
  delivery_.send(call_.reply->complete(usage_, completed.timings), {});
  ended_ = true;
  delivery_.end();
}

}  // namespace troupe::net
