#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "actors/events.hpp"
#include "text/json/value.hpp"
#include "text/output/reply_parser.hpp"
#include "text/tokenizer/tokenizer.hpp"

namespace troupe::api {

/// A response's `output`: reasoning, a message and calls, with the events that build them.
class ResponseItems {
 public:
  struct Options {
    bool logprobs = false;
    bool token_ids = false;
    /// Takes each event's type and other members. Empty when nothing is streamed.
    std::function<void(std::string_view type, json::Object members)> emit;
  };

  /// The tokenizer must outlive this object.
  ResponseItems(Options options, const Tokenizer& tokenizer)
      : options_(std::move(options)), tokenizer_(&tokenizer) {}

  /// Tokens whose text is held back go out with the next text.
  void add(std::vector<SampledToken> tokens, const output::Pieces& pieces);
  void finish(bool cut);

  /// An item that is still open counts as incomplete.
  json::Array write() const;
  std::span<const SampledToken> tokens() const { return tokens_; }

 private:
  using Kind = output::Piece::Kind;

  struct Item {
    Kind kind = Kind::content;  // Or `reasoning`, or `call`.
    std::string id;
    std::string call_id;
    std::string name;
    std::string text;
    std::size_t first_token = 0;
    std::size_t token_count = 0;
    bool is_whole = false;
  };

  void open(Kind kind, std::string name = {});
  void extend(const std::string& text);
  void close(bool is_whole);

  /// Of the last item, as are the events.
  json::Object place() const;
  void emit_item(std::string_view type, bool in_progress) const;
  void emit_part(std::string_view type) const;

  json::Array write_logprobs(std::size_t first_token, std::size_t count) const;
  json::Value write_part(const Item& item) const;
  json::Value write_item(const Item& item, bool in_progress) const;

  Options options_;
  const Tokenizer* tokenizer_;
  std::vector<Item> items_;
  bool is_open_ = false;  // The last item.
  std::vector<SampledToken> tokens_;
  std::size_t sent_tokens_ = 0;
};

}  // namespace troupe::api
