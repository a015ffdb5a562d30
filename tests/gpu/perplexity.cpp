// Scores token ids with the back end alone, for tests/benchmarks/perplexity.py.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <iterator>
#include <numeric>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "gpu/load_backend.hpp"

namespace {

using namespace troupe;

constexpr const char* usage =
    "usage: gpu-perplexity MODEL none|exact|q8|q4 THREADS f16|q8 < CHUNKS\n"
    "Each line of CHUNKS is the number of tokens that only give context, then token ids.\n"
    "Prints the logprob of each other token.\n";

void score(Backend& backend, std::span<const TokenId> tokens, int context) {
  const Capacity capacity = backend.capacity();
  const int length = static_cast<int>(tokens.size()) - 1;  // The last token predicts nothing.
  const auto is_unknown = [&](TokenId id) { return id < 0 || id >= capacity.vocab_size; };
  if (length > capacity.max_positions || std::ranges::any_of(tokens, is_unknown)) {
    throw std::runtime_error("a chunk does not fit the model's context or vocabulary");
  }
  std::vector<PageId> pages(capacity.page_count);
  std::iota(pages.begin(), pages.end(), 0);
  for (int first = 0; first < length; first += capacity.max_step_tokens) {
    const int end = std::min(length, first + capacity.max_step_tokens);
    std::vector<SampleJob> jobs;
    for (int position = std::max(first, context - 1); position < end; ++position) {
      jobs.push_back({.output = static_cast<int>(jobs.size()), .given = tokens[position + 1]});
    }
    const ForwardRow row{tokens.subspan(first, end - first), first, pages,
                         static_cast<int>(jobs.size())};
    backend.forward({&row, 1});
    for (const SampleResult& result : backend.sample(jobs)) {
      fmt::print("{}\n", result ? result->logprob.value_or(NAN) : NAN);
    }
  }
}

void run(const std::vector<std::string>& words) {
  const Quant quant = words[1] == "q8" ? Quant::q8 : words[1] == "q4" ? Quant::q4 : Quant::none;
  BackendOptions options{.quant = quant, .threads = std::stoi(words[2])};
  options.exact_weights = words[1] == "exact";
  options.kv_type = words[3] == "q8" ? KvType::q8 : KvType::f16;
  const auto backend = load_backend(words[0], options);
  for (const std::string& warning : backend->report().warnings) {
    fmt::print(stderr, "warning: {}\n", warning);
  }
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream numbers(line);
    int context = 0;
    numbers >> context;
    const std::vector<TokenId> tokens(std::istream_iterator<TokenId>(numbers), {});
    score(*backend, tokens, context);
  }
}

}  // namespace

int main(int count, char** words) {
  if (count != 5) {
    fmt::print(stderr, usage);
    return 2;
  }
  try {
    run({words + 1, words + count});
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
