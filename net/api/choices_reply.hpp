#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "actors/engine.hpp"
#include "net/api/call.hpp"
#include "net/api/field.hpp"

namespace troupe::api {

/// What chat and completions share: an envelope around `choices`, whole or in chunks.
class ChoicesReply : public Reply {
 public:
  struct Options {
    std::string id;
    std::string object;
    int n = 1;
    bool stream = false;
    bool include_usage = false;
    bool logprobs = false;
    bool token_ids = false;
  };

  /// All but `object`. The request has its id already.
  static Options read_options(const Field& body, const Request& request);

  Payloads begin(std::vector<std::vector<TokenId>> prompts) override;
  Payloads add(Delta delta) final;
  Payloads complete(const Usage& usage, const Timings& timings) final;
  Payloads fail(const Error& error) final;

 protected:
  /// A chunk's worth of a choice, or all of it.
  struct Part {
    std::size_t prompt = 0;
    std::size_t index = 0;  // Among the choices of all prompts.
    bool is_first = true;
    Delta delta;
  };

  /// The model must outlive this object.
  ChoicesReply(Options options, const ModelInfo& model);

  /// Sees each delta first, and returns whether it gave the choice anything to send.
  virtual bool take_text(const Delta& delta) { return !delta.text.empty(); }
  virtual bool made_calls(const Part& /*part*/) const { return false; }
  /// Sets the route's own members of a choice. A choice's parts come in order.
  virtual void write_content(const Part& part, json::Value& choice) = 0;
  /// What a stream says of a choice before its first part, if anything.
  virtual json::Value write_announcement() const { return nullptr; }
  /// Sets the route's own members of the body or the first chunk.
  virtual void write_opening(json::Value& /*envelope*/) const {}

  const Options& options() const { return options_; }
  const Tokenizer& tokenizer() const { return *model_->text.tokenizer; }
  const std::vector<TokenId>& prompt(std::size_t index) const { return prompts_[index]; }

 private:
  json::Value write_choice(const Part& part);
  json::Value write_envelope(json::Array choices);

  Options options_;
  const ModelInfo* model_;
  std::int64_t created_;
  std::vector<std::vector<TokenId>> prompts_;
  std::vector<Part> parts_;  // What each choice has not sent yet.
  std::size_t unfinished_ = 0;
  bool opened_ = false;
  Payloads held_;  // The last choice's last chunk, which waits for the timings.
};

}  // namespace troupe::api
