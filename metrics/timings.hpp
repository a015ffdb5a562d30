#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "metrics/clock.hpp"
#include "text/json/value.hpp"

namespace troupe {

/// What blocks a request's next token. Each instant belongs to one phase.
enum class Phase {
  prepare,
  grammar,
  queue,
  prefill,
  decode,
  interference,
  preempted,
  client,
  overhead
};

inline constexpr std::array<std::string_view, 9> phase_names{"prepare",   "grammar", "queue",
                                                             "prefill",   "decode",  "interference",
                                                             "preempted", "client",  "overhead"};

struct PhaseTimes {
  std::array<Duration, phase_names.size()> spent{};

  Duration& operator[](Phase phase) { return spent[static_cast<std::size_t>(phase)]; }
  Duration operator[](Phase phase) const { return spent[static_cast<std::size_t>(phase)]; }
};

/// What dominated or surprised, and what would help.
struct Note {
  std::string code;
  std::string message;
};

/// A reply's account of its own time; docs/timings.md defines each field.
struct Timings {
  Duration total{};
  std::optional<Duration> ttft;  // None without a token.
  std::optional<Duration> tpot;  // None for fewer than two tokens.
  PhaseTimes phases;
  int cached_tokens = 0;
  int forced_tokens = 0;
  int drafted_tokens = 0;
  int accepted_tokens = 0;
  std::vector<Note> notes;
};

/// The `timings` object of a reply.
json::Value to_json(const Timings& timings);

}  // namespace troupe
