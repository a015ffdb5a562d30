#include "cli/bench/figures.hpp"

#include <fmt/core.h>

#include <cmath>

#include "cli/bench/words.hpp"

namespace troupe::bench {
namespace {

constexpr std::size_t max_listed_causes = 5;
constexpr double length_tolerance = 0.02;
constexpr double noticeable_delay_ms = 10;

std::string cell(const Figure& of) {
  if (of.is_count && of.value && *of.value == std::floor(*of.value)) {
    return fmt::format("{:.0f}", *of.value);
  }
  return figure(of.value);
}

std::string ratio_cell(const Figure& b, const Figure& a) {
  const std::optional<double> value = ratio(b.value, a.value);
  return value ? fmt::format("{:.2f}x", *value) : "-";
}

void note_failures(const Summary& summary, std::vector<std::string>& notes) {
  int unlisted = summary.failed;
  for (const FailureCount& failure : summary.failures) {
    if (notes.size() == max_listed_causes) break;
    notes.push_back(
        fmt::format("{} failed: {}", count_of(failure.count, "request"), failure.cause));
    unlisted -= failure.count;
  }
  if (unlisted > 0) {
    notes.push_back(fmt::format("{} more failed for other causes; --json has all.", unlisted));
  }
}

std::string describe(const TargetInfo& target) {
  const std::string model = one_line(target.model);
  if (!target.device) {
    return fmt::format("{} at {} ({}{})", model, one_line(target.url), name_of(target.api),
                       target.api == Api::websocket ? "" : " over SSE");
  }
  return fmt::format("{} in process ({}): {}, {}, {} weights", model, name_of(target.api),
                     target.device->device, target.device->instruction_set,
                     target.device->weight_format);
}

}  // namespace

std::vector<Figure> statistics_of(const Distribution& values) {
  return {{"mean", "mean", values.mean()},
          {"p50", "p50", values.quantile(0.5)},
          {"p90", "p90", values.quantile(0.9)},
          {"p99", "p99", values.quantile(0.99)},
          {"max", "max", values.quantile(1)}};
}

std::vector<Figure> totals_of(const Result& result) {
  const Summary& summary = result.summary;
  std::vector<Figure> totals{
      {"succeeded", "Requests that succeeded", summary.succeeded, true},
      {"failed", "Requests that failed", summary.failed, true},
      {"duration_s", "Duration, s", summary.seconds},
      {"mean_prompt_tokens", "Prompt tokens, mean", summary.prompt_tokens.mean(), true},
      {"mean_cached_tokens", "Cached prompt tokens, mean", summary.cached_tokens.mean(), true},
      {"mean_output_tokens", "Output tokens, mean", summary.output_tokens.mean(), true},
      {"prompt_tokens_per_s", "Throughput, prompt tokens/s", summary.prompt_tokens_per_second},
      {"output_tokens_per_s", "Throughput, output tokens/s", summary.output_tokens_per_second},
      {"requests_per_s", "Throughput, requests/s", summary.requests_per_second},
      {"goodput_per_s", "Goodput, requests/s", summary.goodput_per_second}};
  if (result.peak_memory_bytes) {
    totals.push_back({"peak_memory_mb", "Peak memory, MB",
                      static_cast<double>(*result.peak_memory_bytes) / 1e6});
    totals.push_back(
        {"bandwidth_percent", "Share of the bandwidth, %", ratio(result.bandwidth_share, 0.01)});
  }
  return totals;
}

std::optional<double> ratio(std::optional<double> b, std::optional<double> a) {
  return b && a && *a != 0 ? std::optional(*b / *a) : std::nullopt;
}

Table latency_table(const CaseReport& report) {
  const bool compares = report.results.size() == 2;
  Table table{{"Latency, ms"}};
  for (const Figure& column : statistics_of({})) table.back().emplace_back(column.label);
  for (const Latency& latency : latencies) {
    std::vector<std::vector<Figure>> rows;
    for (const Result& result : report.results) {
      table.push_back({latency.label + (compares ? ", " + letter_of(rows.size()) : "")});
      rows.push_back(statistics_of(result.summary.*latency.values));
      for (const Figure& value : rows.back()) table.back().push_back(cell(value));
    }
    if (!compares) continue;
    table.push_back({"  B / A"});
    for (std::size_t column = 0; column < rows[0].size(); ++column) {
      table.back().push_back(ratio_cell(rows[1][column], rows[0][column]));
    }
  }
  return table;
}

Table totals_table(const CaseReport& report) {
  const std::vector<Figure> a = totals_of(report.results.front());
  const std::vector<Figure> b = totals_of(report.results.back());
  const bool compares = report.results.size() == 2;
  Table table{{"Totals", ""}};
  if (compares) table = {{"Totals", "A", "B", "B / A"}};
  for (std::size_t row = 0; row < a.size(); ++row) {
    table.push_back({a[row].label, cell(a[row])});
    if (!compares) continue;
    table.back().push_back(cell(b[row]));
    table.back().push_back(ratio_cell(b[row], a[row]));
  }
  return table;
}

std::vector<std::string> notes_of(const Case& asked, const Result& result) {
  const Summary& summary = result.summary;
  std::vector<std::string> notes;
  note_failures(summary, notes);
  const auto note = [&](int requests, std::string_view what) {
    if (requests > 0) notes.push_back(fmt::format("{} {}", count_of(requests, "request"), what));
  };
  note(summary.without_usage,
       "got no usage. Chunks are not tokens, so TPOT, tokens/s and goodput cannot be told.");
  note(summary.in_one_delivery, "got several tokens all at once, which gives no TPOT.");
  note(summary.ended_early,
       "got fewer tokens than asked: the server ignores ignore_eos, or its context is full.");
  if (const auto real = summary.prompt_tokens.mean(); real && asked.lengths) {
    const int wanted = asked.lengths->input_tokens;
    if (std::abs(*real - wanted) > length_tolerance * wanted) {
      notes.push_back(
          fmt::format("Prompts had {} tokens, not {}, because of the chat template or "
                      "the tokenizer.",
                      figure(real), wanted));
    }
  }
  if (result.bandwidth_share > 1.0) {
    notes.emplace_back(
        "A share above 100% means that the read rate measured at start-up is too low, as on a busy "
        "machine.");
  }
  if (const auto delay = summary.send_delay_ms.quantile(1); delay > noticeable_delay_ms) {
    notes.push_back(
        fmt::format("Requests were sent up to {} ms after they were due (--concurrency, "
                    "or a busy client); latency includes that.",
                    figure(delay)));
  }
  return notes;
}

std::vector<std::string> notes_of(const CaseReport& report) {
  std::vector<std::string> notes;
  for (std::size_t target = 0; target < report.results.size(); ++target) {
    for (const std::string& note : notes_of(report.asked, report.results[target])) {
      notes.push_back(report.results.size() == 1 ? note : letter_of(target) + ": " + note);
    }
  }
  return notes;
}

std::vector<std::string> heading_of(const Report& report) {
  std::vector<std::string> lines;
  for (const TargetInfo& target : report.targets) {
    lines.push_back((report.targets.size() == 1 ? "" : letter_of(lines.size()) + ": ") +
                    describe(target));
  }
  if (report.interrupted) lines.emplace_back("Interrupted: these are the requests that had ended.");
  return lines;
}

const char* name_of(Api api) {
  return api == Api::completions ? "completions" : api == Api::chat ? "chat" : "websocket";
}

std::vector<Definition> definitions_of(const Report& report) {
  std::vector<Definition> definitions{
      {"TTFT", "From when a request was due to its first token. An empty or role chunk is none."},
      {"TPOT", "(last token - first token) / (tokens - 1) for each request; none for one token."},
      {"Gap", "Each time between two deliveries of a request. A delivery may hold several tokens."},
      {"Total", "From when a request was due to its last token."},
      {"Tokens", "As the server counts them in usage, never chunks."},
      {"Throughput",
       "What succeeded, over the duration: from the first request being due to the last ending."},
      {"Goodput", fmt::format("Requests with TTFT <= {} ms and TPOT <= {} ms, over the duration.",
                              report.latency_targets.ttft_ms, report.latency_targets.tpot_ms)}};
  if (const std::optional<DeviceReport>& device = report.targets.front().device) {
    definitions.push_back(
        {"Memory", "The most that this process has had resident since it began, with loading."});
    definitions.push_back(
        {"Bandwidth",
         fmt::format("Bytes that the rest tokens must read ({} MB of weights each, and the "
                     "request's KV cache) over their time, as a share of the {} GB/s measured at "
                     "start-up. It limits only one request at a time: none if requests overlap.",
                     figure(static_cast<double>(device->weight_bytes_per_step) / 1e6),
                     figure(device->read_bytes_per_second / 1e9))});
  }
  return definitions;
}

}  // namespace troupe::bench
