#include "metrics/timings.hpp"

#include <cmath>

namespace troupe {
namespace {

json::Value rounded_ms(Duration duration) {
  return std::round(to_ms(duration) * 1000) / 1000;
}

json::Value rounded_ms(const std::optional<Duration>& duration) {
  return duration ? rounded_ms(*duration) : json::Value();
}

}  // namespace

json::Value to_json(const Timings& timings) {
  json::Object phases;
  for (std::size_t phase = 0; phase < phase_names.size(); ++phase) {
    phases.emplace_back(phase_names[phase], rounded_ms(timings.phases.spent[phase]));
  }
  json::Array notes;
  for (const Note& note : timings.notes) {
    notes.emplace_back(json::Object{{"code", note.code}, {"message", note.message}});
  }
  return json::Object{{"total_ms", rounded_ms(timings.total)},
                      {"ttft_ms", rounded_ms(timings.ttft)},
                      {"tpot_ms", rounded_ms(timings.tpot)},
                      {"phases_ms", std::move(phases)},
                      {"cached_tokens", timings.cached_tokens},
                      {"forced_tokens", timings.forced_tokens},
                      {"drafted_tokens", timings.drafted_tokens},
                      {"accepted_tokens", timings.accepted_tokens},
                      {"notes", std::move(notes)}};
}

}  // namespace troupe
