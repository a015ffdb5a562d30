#pragma once

#include <optional>

#include "actors/engine.hpp"
#include "actors/scheduler/sequence.hpp"
#include "metrics/notes.hpp"
#include "text/tokenizer/detokenizer.hpp"
#include "text/tokenizer/stop_strings.hpp"

namespace troupe {

/// Turns one sequence's tokens into text, finds its stop strings, and times its tokens.
class Choice {
 public:
  /// The request and the model must outlive this object.
  Choice(int index, int prompt_tokens, const Request& request, const ModelInfo& model);

  /// Tokens after a stop string are dropped. Needs `!finish()`, and an update that did not fail.
  Delta take(SequenceUpdate update, TimePoint now);

  const std::optional<Finish>& finish() const { return finish_; }
  int generated() const { return generated_; }
  const SequenceAccount& account() const { return account_; }

  /// Up to `now`, without notes.
  Timings timings(TimePoint now) const;
  ChoiceFacts facts() const;

 private:
  void append_text(std::string& out, const std::string& text);
  Finish finish_for(SequenceEnd end, const Delta& delta) const;

  int index_;
  int prompt_tokens_;
  const Request* request_;
  const ModelInfo* model_;
  Detokenizer detokenizer_;
  StopStrings stops_;
  int generated_ = 0;
  int forced_ = 0;
  bool wrote_text_ = false;           // Anything but white space.
  std::optional<float> end_logprob_;  // Of the stop id that ended it.
  std::optional<TimePoint> first_token_at_;
  TimePoint last_token_at_;
  std::optional<Finish> finish_;
  SequenceAccount account_;
};

}  // namespace troupe
