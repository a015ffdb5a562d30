#include "actors/request/reply.hpp"

namespace troupe {
namespace {

const char* vllm_name(FinishReason reason) {
  if (reason == FinishReason::cancelled) return "abort";
  return reason == FinishReason::stop ? "stop" : "length";
}

}  // namespace

Reply::Reply(const Request& request, const ModelInfo& model, TimePoint received_at)
    : request_(&request), model_(&model), timeline_(received_at) {}

Timeline Reply::admit(int prompt_tokens, TimePoint now) {
  prompt_tokens_ = prompt_tokens;
  for (int index = 0; index < request_->n; ++index)
    choices_.emplace_back(index, *request_, *model_);
  open_choices_ = request_->n;
  timeline_.enter(Phase::overhead, now);
  return timeline_;
}

bool Reply::is_open(int choice) const {
  return choice >= 0 && choice < std::ssize(choices_) && !choices_[choice].finish();
}

Delta Reply::take(int choice, SequenceUpdate update, TimePoint now) {
  latest_choice_ = choice;
  Delta delta = choices_[choice].take(std::move(update), now);
  if (delta.finish) --open_choices_;
  return delta;
}

// Later choices reuse the first one's pages, which saves the client nothing that it would count.
Usage Reply::usage() const {
  Usage usage{.prompt_tokens = prompt_tokens_,
              .cached_tokens = is_admitted() ? choices_.front().account().cached_tokens : 0};
  for (const Choice& choice : choices_) usage.completion_tokens += choice.generated();
  return usage;
}

RequestRecord Reply::record(const RequestError* error, TimePoint now) const {
  RequestRecord record{.id = request_->id,
                       .outcome = is_admitted() ? Outcome::finished : Outcome::aborted,
                       .prompt_tokens = prompt_tokens_,
                       .completion_tokens = usage().completion_tokens};
  for (const Choice& choice : choices_) {
    if (!choice.finish()) continue;
    record.finish_reasons.emplace_back(vllm_name(choice.finish()->reason));
    if (choice.finish()->reason == FinishReason::cancelled) record.outcome = Outcome::aborted;
  }
  if (error) {
    const bool failed = is_admitted() || error->kind == RequestError::Kind::internal;
    record.outcome = failed ? Outcome::failed : Outcome::refused;
    record.error_code = error->code;
  }
  if (latest_choice_) {
    const Choice& latest = choices_[*latest_choice_];
    record.timings = latest.timings(prompt_tokens_, now);
    record.first_step = latest.account().first_step_at.value_or(now) - timeline_.start();
  } else {
    Timeline timeline = timeline_;
    timeline.charge(is_admitted() ? Phase::queue : Phase::prepare, now);
    record.timings = {.total = timeline.total(), .phases = timeline.phases()};
  }
  return record;
}

}  // namespace troupe
