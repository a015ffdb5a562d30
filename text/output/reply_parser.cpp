#include "text/output/reply_parser.hpp"

#include <algorithm>
#include <utility>

namespace troupe::output {
namespace {

/// A longer run is sent on, so that a reply of nothing but white space still streams.
constexpr std::size_t max_held_spaces = 16;

bool is_space(char byte) {
  return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

}  // namespace

ReplyParser::ReplyParser(Thinking thinking, const CallSyntax& calls)
    : calls_(&calls), state_(answer_state()) {
  if (thinking == Thinking::possible) state_ = State::start;
  if (thinking == Thinking::open) state_ = State::before_thought;
}

Pieces ReplyParser::push(std::string_view text) {
  for (const char byte : text) take(byte);
  return std::exchange(pieces_, {});
}

Pieces ReplyParser::finish(bool cut) {
  if (state_ == State::start) reread_in(answer_state());
  if (state_ == State::thought || state_ == State::content_or_tag) {
    if (cut && matched_ > 0) held_.clear();
    release(state_ == State::thought ? Piece::Kind::reasoning : Piece::Kind::content);
  } else if (state_ == State::content_or_opener && !cut) {
    release(Piece::Kind::content);
  }
  return std::exchange(pieces_, {});
}

void ReplyParser::take(char byte) {
  switch (state_) {
    case State::start:
      return take_start(byte);
    case State::before_thought:
      if (byte == '\n') return;
      state_ = State::thought;
      [[fallthrough]];
    case State::thought:
      if (reaches(think_closer, byte, Piece::Kind::reasoning)) state_ = State::after_thought;
      return;
    case State::after_thought:
      // No more than templates write, since a constrained answer may itself start with space.
      if (byte == '\n' && ++newlines_ <= 2) return;
      state_ = answer_state();
      return take(byte);
    case State::content:
      return append(Piece::Kind::content, {&byte, 1});
    case State::content_or_tag:
      if (reaches(call_opener, byte, Piece::Kind::content)) state_ = State::before_name;
      return;
    case State::content_or_opener:
      return take_opener(byte);
    case State::before_name:
      // In either form, the only quotes outside the arguments are those of {"name": "f", "…":
      if (byte != '"' || ++quotes_ < 3) return;
      quotes_ = 0;
      state_ = State::name;
      return;
    case State::name:
      if (byte != '"') return held_.push_back(byte);
      pieces_.push_back({Piece::Kind::call, std::exchange(held_, {})});
      has_call_ = true;
      state_ = State::before_arguments;
      return;
    case State::before_arguments:
      if (byte == ':') state_ = State::arguments;
      return;
    case State::arguments:
      return take_arguments(byte);
  }
}

void ReplyParser::take_start(char byte) {
  held_ += byte;
  if (byte != think_opener[matched_]) {
    const bool may_follow = matched_ == 0 && is_space(byte) && held_.size() <= max_held_spaces;
    if (!may_follow) reread_in(answer_state());
  } else if (++matched_ == think_opener.size()) {
    held_.clear();
    reread_in(State::before_thought);
  }
}

void ReplyParser::take_opener(char byte) {
  held_ += byte;
  const auto nearest = std::ranges::lower_bound(calls_->openers, held_);
  if (nearest == calls_->openers.end() || !nearest->starts_with(held_)) {
    reread_in(State::content);
  } else if (*nearest == held_) {
    reread_in(State::before_name);
  }
}

void ReplyParser::take_arguments(char byte) {
  if (in_string_) {
    in_string_ = byte != '"' || escaped_;
    escaped_ = byte == '\\' && !escaped_;
    return append(Piece::Kind::arguments, {&byte, 1});
  }
  if (depth_ == 0 && is_space(byte)) return;
  in_string_ = byte == '"';
  if (byte == '{') ++depth_;
  if (byte != '}' || depth_ > 0) append(Piece::Kind::arguments, {&byte, 1});
  if (byte == '}' && --depth_ <= 0) {
    depth_ = 0;
    pieces_.push_back({Piece::Kind::call_end});
    state_ = State::before_name;
  }
}

// A tag has `<` only at its start, so a failed match holds no start of another.
bool ReplyParser::reaches(std::string_view tag, char byte, Piece::Kind kind) {
  if (matched_ > 0 && byte != tag[matched_]) release(kind);
  held_ += byte;
  if (byte != tag[matched_]) {
    if (!is_space(byte) || held_.size() > max_held_spaces) release(kind);
    return false;
  }
  if (++matched_ < tag.size()) return false;
  held_.clear();
  matched_ = 0;
  return true;
}

ReplyParser::State ReplyParser::answer_state() const {
  switch (calls_->start) {
    case CallSyntax::Start::at_once:
      return State::before_name;
    case CallSyntax::Start::at_tag:
      return State::content_or_tag;
    case CallSyntax::Start::at_opener:
      return State::content_or_opener;
    case CallSyntax::Start::never:
      break;
  }
  return State::content;
}

void ReplyParser::reread_in(State state) {
  state_ = state;
  matched_ = 0;
  for (const char byte : std::exchange(held_, {})) take(byte);
}

void ReplyParser::release(Piece::Kind kind) {
  if (!held_.empty()) append(kind, held_);
  held_.clear();
  matched_ = 0;
}

void ReplyParser::append(Piece::Kind kind, std::string_view text) {
  if (pieces_.empty() || pieces_.back().kind != kind) pieces_.push_back({kind});
  pieces_.back().text += text;
}

}  // namespace troupe::output
