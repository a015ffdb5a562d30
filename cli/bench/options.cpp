#include "cli/bench/options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include "cli/bench/figures.hpp"
#include "cli/bench/limits.hpp"
#include "cli/bench/prompt_file.hpp"
#include "cli/bench/words.hpp"
#include "text/json/parse.hpp"

namespace troupe::bench {
namespace {

constexpr Lengths default_lengths{.input_tokens = 128, .output_tokens = 32};
constexpr int fewest_default_requests = 8;
constexpr int default_requests_per_stream = 4;
constexpr double default_arrival_seconds = 20;
constexpr int default_rounds_side_by_side = 4;  // Even, so that each goes first as often.

void require(bool holds, const std::string& message) {
  if (!holds) throw std::invalid_argument(message);
}

Lengths parse_lengths(std::string_view text) {
  const auto number = [&](std::string_view digits) {
    int value = 0;
    const char* end = digits.data() + digits.size();
    require(std::from_chars(digits.data(), end, value).ptr == end && value >= 1 &&
                value <= max_length_tokens,
            fmt::format("--input-output-len takes two numbers from 1 to {}, such as 1024,512, not "
                        "'{}'",
                        max_length_tokens, one_line(text)));
    return value;
  };
  const std::size_t comma = std::min(text.find(','), text.size());
  return {number(text.substr(0, comma)), number(text.substr(std::min(comma + 1, text.size())))};
}

/// Cases that say what is sent, but not yet when.
std::vector<Case> workloads_of(const Options& options) {
  if (!options.prompts_file.empty()) {
    const std::string name = std::filesystem::path(options.prompts_file).filename();
    return {{.title = "prompts from " + one_line(name)}};
  }
  std::vector<Lengths> all;
  for (const std::string& text : options.lengths) all.push_back(parse_lengths(text));
  if (all.empty()) all.push_back(default_lengths);
  const int shared = options.shared_prefix_tokens;
  const std::string sharing = shared > 0 ? fmt::format(" ({} shared)", shared) : "";
  std::vector<Case> workloads;
  for (const Lengths& lengths : all) {
    require(shared < lengths.input_tokens,
            fmt::format("--shared-prefix-len is a part of the input, so it must be below {}; raise "
                        "--input-output-len",
                        lengths.input_tokens));
    workloads.push_back({.lengths = lengths,
                         .shared_prefix_tokens = shared,
                         .title = fmt::format("{} in{}, {} out", lengths.input_tokens, sharing,
                                              lengths.output_tokens)});
  }
  return workloads;
}

int default_requests(const Case& asked, const Plan& plan) {
  const auto share_of_round = [&](double all) {
    return static_cast<int>(std::min<double>(std::ceil(all / plan.rounds), max_requests));
  };
  if (!plan.file_jobs.empty()) return share_of_round(static_cast<double>(plan.file_jobs.size()));
  if (asked.rate) {
    return std::max(fewest_default_requests, share_of_round(*asked.rate * default_arrival_seconds));
  }
  const int streams = *asked.concurrency;
  const int all = std::max(fewest_default_requests, default_requests_per_stream * streams);
  return std::max(2 * streams, share_of_round(all));  // One each would be a burst, not a load.
}

void add_case(Case asked, const Options& options, Plan& plan) {
  asked.requests = options.requests > 0 ? options.requests : default_requests(asked, plan);
  if (plan.schema) asked.title += ", with a schema";
  if (asked.rate) asked.title += fmt::format(", Poisson arrivals at {:g}/s", *asked.rate);
  if (asked.concurrency) {
    asked.title +=
        fmt::format(", concurrency {}{}", asked.rate ? "up to " : "", *asked.concurrency);
  }
  plan.cases.push_back(std::move(asked));
}

std::string for_target(const std::vector<std::string>& values, const char* flag, std::size_t target,
                       std::size_t targets) {
  require(values.size() <= 1 || values.size() == targets,
          fmt::format("give {} once, or once for each --url", flag));
  return values.empty() ? "" : values[std::min(target, values.size() - 1)];
}

Api choose_api(const std::string& name, std::string_view route, const Plan& plan) {
  const auto has_messages = [](const Job& job) { return !job.messages.empty(); };
  const bool needs_chat = std::ranges::any_of(plan.file_jobs, has_messages);
  Api api =
      needs_chat || plan.schema || route == "/chat/completions" ? Api::chat : Api::completions;
  if (route == "/completions") api = Api::completions;
  if (route == "/responses") api = Api::websocket;
  for (const Api named : {Api::completions, Api::chat, Api::websocket}) {
    if (name == name_of(named)) api = named;
  }
  require(api != Api::completions || !needs_chat,
          "the prompts file has messages, which completions cannot take; use --api chat");
  return api;
}

std::string checked_key(std::string key) {
  if (const char* variable = std::getenv("OPENAI_API_KEY"); key.empty() && variable != nullptr) {
    key = variable;
  }
  key.erase(key.find_last_not_of(" \t\r\n") + 1);
  require(std::ranges::all_of(key, [](unsigned char c) { return c >= ' ' && c < 0x7F; }),
          "the key in --api-key or OPENAI_API_KEY should be one line of ASCII");
  return key;
}

json::Object parse_extra_body(const std::string& text) {
  try {
    return text.empty() ? json::Object{} : json::parse(text).as_object();
  } catch (const json::Error& error) {
    throw std::invalid_argument(fmt::format("--extra-body takes a JSON object: {}", error.what()));
  }
}

}  // namespace

Plan make_plan(const Options& options, const LatencyTargets& latency_targets) {
  require(options.urls.size() <= max_targets, "give --url once, or twice to compare two servers");
  require(options.rates.empty() || options.concurrencies.size() <= 1,
          "with --rate, --concurrency is the most in flight, and takes one number");
  const int default_rounds = options.urls.size() > 1 ? default_rounds_side_by_side : 1;
  Plan plan{.prefix_groups = options.prefix_groups,
            .rounds = options.rounds > 0 ? options.rounds : default_rounds,
            .warmup_requests = options.warmup_requests,
            .seed = std::uint64_t{options.seed} * max_rounds,  // No two seeds share a round's.
            .latency_targets = latency_targets};
  if (!options.prompts_file.empty()) {
    plan.file_jobs = read_prompt_file(options.prompts_file, options.max_tokens);
  }
  if (!options.schema_file.empty()) {
    plan.schema = json::parse_file(options.schema_file);
    if (!plan.schema->is_object()) {
      throw std::runtime_error(options.schema_file + " should hold a JSON Schema, as an object");
    }
  }
  for (Case asked : workloads_of(options)) {
    if (!options.concurrencies.empty()) asked.concurrency = options.concurrencies.front();
    for (const double rate : options.rates) {
      require(rate > 0, "--rate takes numbers above 0");
      asked.rate = rate;
      add_case(asked, options, plan);
    }
    if (asked.rate) continue;
    for (const int streams : asked.concurrency ? options.concurrencies : std::vector{1}) {
      asked.concurrency = streams;
      add_case(asked, options, plan);
    }
  }
  return plan;
}

std::vector<ServerSettings> servers_of(const Options& options, const Plan& plan) {
  std::vector<ServerSettings> servers;
  for (const std::string& url : options.urls) {
    const auto own = [&](const std::vector<std::string>& values, const char* flag) {
      return for_target(values, flag, servers.size(), options.urls.size());
    };
    client::Address address;
    try {
      address = client::parse_address(url);
    } catch (const std::runtime_error& error) {
      throw std::invalid_argument(fmt::format("--url: {}", error.what()));
    }
    servers.push_back({.endpoint = {.address = address,
                                    .api_key = checked_key(own(options.api_keys, "--api-key")),
                                    .timeout = std::chrono::seconds(options.timeout_s)},
                       .api = choose_api(own(options.apis, "--api"), address.route, plan),
                       .model = own(options.models, "--model"),
                       .extra_body = parse_extra_body(options.extra_body)});
  }
  return servers;
}

Api api_in_process(const Options& options, const Plan& plan) {
  const Api api = choose_api(for_target(options.apis, "--api", 0, 1), "", plan);
  require(api != Api::websocket, "--api websocket needs --url");
  return api;
}

}  // namespace troupe::bench
