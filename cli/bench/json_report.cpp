#include <cmath>

#include "cli/bench/figures.hpp"

namespace troupe::bench {
namespace {

template <class Number>
json::Value or_null(const std::optional<Number>& value) {
  return value ? json::Value(*value) : json::Value();
}

json::Value write_figures(const std::vector<Figure>& figures) {
  json::Value object;
  for (const Figure& figure : figures) {
    const bool is_whole = figure.is_count && figure.value == std::floor(figure.value.value_or(0));
    object.set(figure.key, is_whole ? std::llround(*figure.value) : or_null(figure.value));
  }
  return object;
}

json::Value write_ratios(const std::vector<Figure>& b, const std::vector<Figure>& a) {
  json::Value object;
  for (std::size_t index = 0; index < a.size(); ++index) {
    object.set(a[index].key, or_null(ratio(b[index].value, a[index].value)));
  }
  return object;
}

json::Value write_request(const Sample& sample, std::size_t round, TimePoint start) {
  return json::Object{{"round", round},
                      {"due_ms", to_ms(sample.due - start)},
                      {"sent_ms", to_ms(sample.sent - start)},
                      {"ttft_ms", or_null(sample.ttft_ms())},
                      {"tpot_ms", or_null(sample.tpot_ms())},
                      {"total_ms", or_null(sample.total_ms())},
                      {"deliveries", sample.deliveries.size()},
                      {"prompt_tokens", or_null(sample.prompt_tokens)},
                      {"cached_tokens", or_null(sample.cached_tokens)},
                      {"output_tokens", or_null(sample.output_tokens)},
                      {"failure", sample.failure.empty() ? json::Value() : sample.failure}};
}

json::Value write_result(const Case& asked, const Result& result) {
  json::Value object = write_figures(totals_of(result));
  for (const Latency& latency : latencies) {
    const Distribution& values = result.summary.*latency.values;
    object.set(latency.key, values.size() == 0 ? nullptr : write_figures(statistics_of(values)));
  }
  json::Array failures;
  for (const FailureCount& failure : result.summary.failures) {
    failures.emplace_back(json::Object{{"cause", failure.cause}, {"count", failure.count}});
  }
  object.set("failures", std::move(failures));
  const std::vector<std::string> notes = notes_of(asked, result);
  object.set("notes", json::Array(notes.begin(), notes.end()));
  json::Array requests;
  for (std::size_t round = 0; round < result.runs.size(); ++round) {
    for (const Sample& sample : result.runs[round].samples) {
      requests.push_back(write_request(sample, round, result.runs[round].start));
    }
  }
  object.set("requests", std::move(requests));
  return object;
}

json::Value write_comparison(const Result& b, const Result& a) {
  json::Value object = write_ratios(totals_of(b), totals_of(a));
  for (const Latency& latency : latencies) {
    object.set(latency.key, write_ratios(statistics_of(b.summary.*latency.values),
                                         statistics_of(a.summary.*latency.values)));
  }
  return object;
}

json::Value write_case(const CaseReport& report) {
  const Case& asked = report.asked;
  json::Value object =
      json::Object{{"title", asked.title},
                   {"input_tokens", asked.lengths ? asked.lengths->input_tokens : json::Value()},
                   {"output_tokens", asked.lengths ? asked.lengths->output_tokens : json::Value()},
                   {"shared_prefix_tokens", asked.shared_prefix_tokens},
                   {"concurrency", or_null(asked.concurrency)},
                   {"rate", or_null(asked.rate)}};
  json::Array results;
  for (const Result& result : report.results) results.push_back(write_result(asked, result));
  object.set("results", std::move(results));
  if (report.results.size() == 2) {
    object.set("b_over_a", write_comparison(report.results[1], report.results[0]));
  }
  return object;
}

json::Value write_target(const TargetInfo& target) {
  json::Value object = json::Object{{"url", target.device ? json::Value() : target.url},
                                    {"model", target.model},
                                    {"api", name_of(target.api)}};
  if (const std::optional<DeviceReport>& device = target.device) {
    object.set("device", json::Object{{"name", device->device},
                                      {"instruction_set", device->instruction_set},
                                      {"weight_format", device->weight_format},
                                      {"weight_bytes_per_step", device->weight_bytes_per_step},
                                      {"kv_bytes_per_token", device->kv_bytes_per_token},
                                      {"read_bytes_per_s", device->read_bytes_per_second}});
  }
  return object;
}

}  // namespace

json::Value to_json(const Report& report) {
  json::Array targets;
  for (const TargetInfo& target : report.targets) targets.push_back(write_target(target));
  json::Array cases;
  for (const CaseReport& one : report.cases) cases.push_back(write_case(one));
  json::Value definitions;
  for (const auto& [term, meaning] : definitions_of(report)) definitions.set(term, meaning);
  json::Value object = json::Object{{"targets", std::move(targets)},
                                    {"ttft_target_ms", report.latency_targets.ttft_ms},
                                    {"tpot_target_ms", report.latency_targets.tpot_ms},
                                    {"interrupted", report.interrupted}};
  object.set("cases", std::move(cases));
  object.set("definitions", std::move(definitions));
  return object;
}

}  // namespace troupe::bench
