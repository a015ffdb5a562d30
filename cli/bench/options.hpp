#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cli/bench/plan.hpp"
#include "cli/bench/server_target.hpp"

namespace troupe::bench {

/// The command line as typed. Zero or empty means that a flag was not given.
struct Options {
  std::vector<std::string> urls;
  std::vector<std::string> models;  // These three have one entry for all URLs, or one for each.
  std::vector<std::string> api_keys;
  std::vector<std::string> apis;
  std::string extra_body;
  int timeout_s = 600;

  std::vector<std::string> lengths;
  int shared_prefix_tokens = 0;
  int prefix_groups = 1;
  std::string prompts_file;
  int max_tokens = 128;
  std::string schema_file;

  std::vector<int> concurrencies;
  std::vector<double> rates;
  int requests = 0;
  int rounds = 0;
  int warmup_requests = 1;
  std::uint32_t seed = 0;
};

// Each throws std::invalid_argument for flags that make no sense, and std::runtime_error for a
// bad file.
Plan make_plan(const Options& options, const LatencyTargets& latency_targets);
std::vector<ServerSettings> servers_of(const Options& options, const Plan& plan);
Api api_in_process(const Options& options, const Plan& plan);

}  // namespace troupe::bench
