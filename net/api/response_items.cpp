#include "net/api/response_items.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "net/api/stamps.hpp"
#include "net/api/token_json.hpp"

namespace troupe::api {
namespace {

struct ItemNames {
  std::string_view id_prefix;
  std::string_view delta_event;
  std::string_view done_event;
};

ItemNames names_of(output::Piece::Kind kind) {
  if (kind == output::Piece::Kind::reasoning) {
    return {"rs_", "response.reasoning_text.delta", "response.reasoning_text.done"};
  }
  if (kind == output::Piece::Kind::call) {
    return {"fc_", "response.function_call_arguments.delta",
            "response.function_call_arguments.done"};
  }
  return {"msg_", "response.output_text.delta", "response.output_text.done"};
}

}  // namespace

void ResponseItems::add(std::vector<SampledToken> tokens, const output::Pieces& pieces) {
  std::ranges::move(tokens, std::back_inserter(tokens_));
  for (const output::Piece& piece : pieces) {
    if (piece.kind == Kind::call) {
      open(Kind::call, piece.text);
    } else if (piece.kind == Kind::call_end) {
      close(/*is_whole=*/true);
    } else {
      const bool goes_on =
          piece.kind == Kind::arguments || (is_open_ && items_.back().kind == piece.kind);
      if (!goes_on) open(piece.kind);
      extend(piece.text);
    }
  }
}

void ResponseItems::finish(bool cut) {
  if (items_.empty() && !tokens_.empty()) open(Kind::content);
  if (!is_open_) return;
  if ((options_.logprobs || options_.token_ids) && sent_tokens_ < tokens_.size()) extend("");
  // A stop string can end a call too early.
  close(!cut && items_.back().kind != Kind::call);
}

json::Array ResponseItems::write() const {
  json::Array output;
  for (const Item& item : items_) output.push_back(write_item(item, /*in_progress=*/false));
  return output;
}

void ResponseItems::open(Kind kind, std::string name) {
  if (is_open_) close(/*is_whole=*/true);
  items_.push_back({.kind = kind,
                    .id = random_id(names_of(kind).id_prefix),
                    .call_id = kind == Kind::call ? random_id("call_") : "",
                    .name = std::move(name),
                    .first_token = sent_tokens_});
  is_open_ = true;
  if (!options_.emit) return;
  emit_item("response.output_item.added", /*in_progress=*/true);
  if (kind != Kind::call) emit_part("response.content_part.added");
}

void ResponseItems::extend(const std::string& text) {
  const std::size_t first = std::exchange(sent_tokens_, tokens_.size());
  Item& item = items_.back();
  item.text += text;
  item.token_count = sent_tokens_ - item.first_token;
  if (!options_.emit) return;
  json::Object event = place();
  event.emplace_back("delta", text);
  if (item.kind == Kind::content) {
    event.emplace_back("logprobs", write_logprobs(first, sent_tokens_ - first));
  }
  if (options_.token_ids) event.emplace_back("token_ids", id_list(tokens().subspan(first)));
  options_.emit(names_of(item.kind).delta_event, std::move(event));
}

void ResponseItems::close(bool is_whole) {
  Item& item = items_.back();
  item.is_whole = is_whole;
  is_open_ = false;
  if (!options_.emit) return;
  json::Object event = place();
  event.emplace_back(item.kind == Kind::call ? "arguments" : "text", item.text);
  if (item.kind == Kind::call) event.emplace_back("name", item.name);
  if (item.kind == Kind::content) {
    event.emplace_back("logprobs", write_logprobs(item.first_token, item.token_count));
  }
  options_.emit(names_of(item.kind).done_event, std::move(event));
  if (item.kind != Kind::call) emit_part("response.content_part.done");
  emit_item("response.output_item.done", /*in_progress=*/false);
}

json::Object ResponseItems::place() const {
  json::Object place{{"item_id", items_.back().id}, {"output_index", items_.size() - 1}};
  if (items_.back().kind != Kind::call) place.emplace_back("content_index", 0);
  return place;
}

void ResponseItems::emit_item(std::string_view type, bool in_progress) const {
  json::Object event{{"output_index", items_.size() - 1}};
  event.emplace_back("item", write_item(items_.back(), in_progress));
  options_.emit(type, std::move(event));
}

void ResponseItems::emit_part(std::string_view type) const {
  json::Object event = place();
  event.emplace_back("part", write_part(items_.back()));
  options_.emit(type, std::move(event));
}

json::Array ResponseItems::write_logprobs(std::size_t first_token, std::size_t count) const {
  if (!options_.logprobs) return {};
  return logprob_entries(*tokenizer_, tokens().subspan(first_token, count));
}

json::Value ResponseItems::write_part(const Item& item) const {
  if (item.kind == Kind::reasoning) {
    return json::Object{{"type", "reasoning_text"}, {"text", item.text}};
  }
  json::Value part =
      json::Object{{"type", "output_text"}, {"text", item.text}, {"annotations", json::Array{}}};
  part.set("logprobs", write_logprobs(item.first_token, item.token_count));
  return part;
}

json::Value ResponseItems::write_item(const Item& item, bool in_progress) const {
  const char* status = item.is_whole ? "completed" : "incomplete";
  if (in_progress) status = "in_progress";
  if (item.kind == Kind::call) {
    return json::Object{{"id", item.id},     {"type", "function_call"}, {"call_id", item.call_id},
                        {"name", item.name}, {"arguments", item.text},  {"status", status}};
  }
  json::Value written =
      item.kind == Kind::reasoning
          ? json::Object{{"id", item.id}, {"type", "reasoning"}, {"summary", json::Array{}}}
          : json::Object{{"id", item.id}, {"type", "message"}, {"role", "assistant"}};
  written.set("status", status);
  json::Array content;
  if (!in_progress) content.push_back(write_part(item));
  written.set("content", std::move(content));
  return written;
}

}  // namespace troupe::api
