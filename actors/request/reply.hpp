#pragma once

#include <optional>
#include <vector>

#include "actors/request/choice.hpp"
#include "metrics/request_record.hpp"

namespace troupe {

/// All choices of one request, and the account that they add up to.
class Reply {
 public:
  /// The request and the model must outlive this object. `received_at` is set.
  Reply(const Request& request, const ModelInfo& model);

  /// The prompts are ready, and the grammar is not.
  void await_grammar(TimePoint now);
  /// All is ready. Returns the timeline that each choice goes on from.
  Timeline admit(const std::vector<std::vector<TokenId>>& prompts, TimePoint now);
  bool is_admitted() const { return !choices_.empty(); }

  bool is_open(int choice) const;
  bool is_complete() const { return is_admitted() && open_choices_ == 0; }
  /// For an open choice.
  Delta take(int choice, SequenceUpdate update, TimePoint now);

  Usage usage() const;
  /// Of a request that ends now, with this error or without one.
  RequestRecord record(const RequestError* error, TimePoint now) const;

 private:
  const Request* request_;
  const ModelInfo* model_;
  Timeline timeline_;
  int prompt_tokens_ = 0;
  std::vector<Choice> choices_;
  int open_choices_ = 0;
  std::optional<int> latest_choice_;
};

}  // namespace troupe
