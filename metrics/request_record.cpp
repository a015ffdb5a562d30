#include "metrics/request_record.hpp"

#include <fmt/format.h>

#include "text/json/writer.hpp"

namespace troupe {
namespace {

std::string_view name_of(Outcome outcome) {
  return outcome_names[static_cast<int>(outcome)];
}

}  // namespace

json::Value to_json(const RequestRecord& record) {
  return json::Object{
      {"id", record.id},
      {"outcome", name_of(record.outcome)},
      {"error_code", record.error_code.empty() ? json::Value() : json::Value(record.error_code)},
      {"finish_reasons", json::Array(record.finish_reasons.begin(), record.finish_reasons.end())},
      {"usage", json::Object{{"prompt_tokens", record.prompt_tokens},
                             {"completion_tokens", record.completion_tokens}}},
      {"timings", to_json(record.timings)}};
}

std::string to_log_line(const RequestRecord& record) {
  const Timings& timings = record.timings;
  std::string line = "id=";
  json::append_quoted(line, record.id);  // A library's caller may choose any id.
  const auto out = std::back_inserter(line);
  fmt::format_to(out, " outcome={}", name_of(record.outcome));
  if (!record.error_code.empty()) fmt::format_to(out, " error={}", record.error_code);
  fmt::format_to(out, " prompt={} cached={} output={} total_ms={:.1f}", record.prompt_tokens,
                 timings.cached_tokens, record.completion_tokens, to_ms(timings.total));
  if (timings.ttft) fmt::format_to(out, " ttft_ms={:.1f}", to_ms(*timings.ttft));
  if (timings.tpot) fmt::format_to(out, " tpot_ms={:.2f}", to_ms(*timings.tpot));
  for (std::size_t phase = 0; phase < phase_names.size(); ++phase) {
    const double ms = to_ms(timings.phases.spent[phase]);
    if (ms >= 0.05) fmt::format_to(out, " {}_ms={:.1f}", phase_names[phase], ms);
  }
  for (const Note& note : timings.notes) {
    line += &note == timings.notes.data() ? " notes=" : ",";
    line += note.code;
  }
  return line;
}

}  // namespace troupe
