#include "actors/request/choice.hpp"

#include <algorithm>
#include <cmath>

namespace troupe {

Choice::Choice(int index, int prompt_tokens, const Request& request, const ModelInfo& model)
    : index_(index),
      prompt_tokens_(prompt_tokens),
      request_(&request),
      model_(&model),
      detokenizer_(*model.text.tokenizer, request.skip_special_tokens, request.kept_special_tokens),
      stops_(request.stop, request.include_stop_str_in_output) {
  // A completion goes on from its prompt, and a grammar has judged every byte: both stay whole.
  const auto* chat = std::get_if<Conversation>(&request.prompt);
  if (chat != nullptr && !chat->continue_final_message && request.constraint == nullptr) {
    detokenizer_.drop_lead(model.text.tokenizer->reply_lead());
  }
}

Delta Choice::take(SequenceUpdate update, TimePoint now) {
  account_ = update.account;
  Delta delta{.choice = index_, .prompt_scores = std::move(update.prompt_scores)};
  for (SampledToken& sampled : update.tokens) {
    ++generated_;
    forced_ += sampled.forced;
    const bool is_stop = update.end == SequenceEnd::stop_token && &sampled == &update.tokens.back();
    if (!is_stop || request_->include_stop_str_in_output) {
      const std::string text = detokenizer_.push(sampled.token);
      wrote_text_ |= !is_stop && text.find_first_not_of(" \t\r\n") != std::string::npos;
      append_text(delta.text, text);
    }
    if (is_stop) end_logprob_ = sampled.logprob;
    if (!request_->top_logprobs) sampled.logprob.reset();
    delta.tokens.push_back(std::move(sampled));
    if (stops_.matched()) break;
  }
  if (!delta.tokens.empty()) {
    if (!first_token_at_) first_token_at_ = now;
    last_token_at_ = now;
  }
  if (update.end && !stops_.matched()) append_text(delta.text, detokenizer_.finish());

  if (stops_.matched()) {
    finish_ = Finish{FinishReason::stop, *stops_.matched()};
  } else if (update.end) {
    delta.text += stops_.finish();
    finish_ = finish_for(*update.end, delta);
  }
  delta.finish = finish_;
  return delta;
}

// As in vLLM, the first `min_tokens` tokens cannot hold a stop string.
void Choice::append_text(std::string& out, const std::string& text) {
  out += generated_ <= request_->min_tokens ? text : stops_.push(text);
}

Finish Choice::finish_for(SequenceEnd end, const Delta& delta) const {
  if (end == SequenceEnd::length) return {FinishReason::length};
  if (end == SequenceEnd::grammar_complete) return {FinishReason::stop};
  if (end != SequenceEnd::stop_token) return {FinishReason::cancelled};
  const TokenId token = delta.tokens.back().token;
  if (std::ranges::count(request_->stop_token_ids, token) > 0) return {FinishReason::stop, token};
  return {FinishReason::stop};
}

Timings Choice::timings(TimePoint now) const {
  Timeline timeline = account_.timeline;
  timeline.charge(Phase::overhead, now);
  Timings timings{.total = timeline.total(),
                  .phases = timeline.phases(),
                  .forced_tokens = forced_,
                  .drafted_tokens = account_.drafted_tokens,
                  .accepted_tokens = account_.accepted_tokens};
  // A stop string may cut a row of right guesses short.
  timings.accepted_tokens = std::min(timings.accepted_tokens, std::max(generated_ - 1, 0));
  if (first_token_at_) timings.ttft = *first_token_at_ - timeline.start();
  if (generated_ > 1) timings.tpot = (last_token_at_ - *first_token_at_) / (generated_ - 1);
  return timings;
}

ChoiceFacts Choice::facts() const {
  const DeviceReport& device = model_->device;
  const double mean_context = prompt_tokens_ + generated_ / 2.0;
  ChoiceFacts facts{
      .context_tokens = model_->max_model_len,
      .generated_tokens = generated_,
      .raw_prompt_for_chat_model = model_->text.format.chat_template &&
                                   !std::holds_alternative<Conversation>(request_->prompt),
      .constrained = request_->constraint != nullptr,
      .preemptions = account_.preemptions,
      .bytes_per_token = static_cast<double>(device.weight_bytes_per_step) +
                         static_cast<double>(device.kv_bytes_per_token) * mean_context,
      .read_bytes_per_second = device.read_bytes_per_second,
      .quantised = device.weight_format.find('Q') != std::string::npos};
  if (!finish_) return facts;

  const bool model_ended = finish_->reason == FinishReason::stop &&
                           std::holds_alternative<std::monostate>(finish_->stop_reason);
  if (model_ended && !wrote_text_ && end_logprob_) {
    facts.early_end_probability = std::exp(*end_logprob_);
  }
  // With `ignore_eos` or no reply asked for, the limit is the only way to end: no surprise.
  const bool could_end = !request_->ignore_eos || facts.constrained;
  if (finish_->reason == FinishReason::length && generated_ > 0 && could_end) {
    facts.cut_by = prompt_tokens_ + generated_ == model_->max_model_len
                       ? ChoiceFacts::Limit::context
                       : ChoiceFacts::Limit::max_tokens;
  }
  return facts;
}

}  // namespace troupe
