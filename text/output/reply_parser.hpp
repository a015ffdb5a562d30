#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace troupe::output {

inline constexpr std::string_view think_opener = "<think>";
inline constexpr std::string_view think_closer = "</think>";
inline constexpr std::string_view call_opener = "<tool_call>";
inline constexpr std::string_view call_closer = "</tool_call>";

enum class Thinking {
  none,
  possible,  // The reply may start with <think>.
  open,      // The prompt has written it.
};

/// Where the calls of a reply begin. They run to its end.
struct CallSyntax {
  enum class Start {
    never,
    at_once,
    at_tag,     // At the first <tool_call>, after any content.
    at_opener,  // At the very start, if the answer starts with one of `openers`.
  };

  Start start = Start::never;
  std::vector<std::string> openers;  // Sorted, and none starts with another.
};

struct Piece {
  enum class Kind {
    reasoning,
    content,
    call,       // `text` is the function's whole name.
    arguments,  // More of the latest call's JSON text.
    call_end,   // Its arguments are whole.
  };

  Kind kind = Kind::content;
  std::string text;

  bool operator==(const Piece&) const = default;
};

using Pieces = std::vector<Piece>;

/// Splits a reply into reasoning, content and calls, in that order, and drops the markup and the
/// white space around it. It reads each byte once, so the way the text was cut does not matter.
/// It does not check calls: the reply's constraint has.
class ReplyParser {
 public:
  /// `calls` must outlive this object.
  ReplyParser(Thinking thinking, const CallSyntax& calls);

  /// When `text` is whole characters, so is every piece.
  Pieces push(std::string_view text);

  /// Gives what was held back, unless the reply was `cut` short in what may be markup.
  Pieces finish(bool cut);

  bool is_thinking() const { return state_ == State::before_thought || state_ == State::thought; }
  /// There are calls, and the last one is whole.
  bool made_calls() const { return has_call_ && state_ == State::before_name; }

 private:
  enum class State {
    start,
    before_thought,
    thought,
    after_thought,
    content,
    content_or_tag,
    content_or_opener,
    before_name,
    name,
    before_arguments,
    arguments,
  };

  void take(char byte);
  void take_start(char byte);
  void take_opener(char byte);
  void take_arguments(char byte);
  /// Passes on what cannot be part of the tag or of the space before it. True at the tag's end.
  bool reaches(std::string_view tag, char byte, Piece::Kind kind);

  State answer_state() const;
  /// Enters the state, and reads the held text again in it.
  void reread_in(State state);
  void release(Piece::Kind kind);
  void append(Piece::Kind kind, std::string_view text);

  const CallSyntax* calls_;
  State state_;
  std::string held_;
  std::size_t matched_ = 0;  // The held text ends with this many bytes of a tag.
  int newlines_ = 0;         // Since </think>.
  int quotes_ = 0;           // Since the last call.
  int depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
  bool has_call_ = false;
  Pieces pieces_;
};

}  // namespace troupe::output
