// Times the back end alone, for tuning its kernels.

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <numeric>
#include <string>
#include <vector>

#include "gpu/load_backend.hpp"

namespace {

using namespace troupe;

constexpr const char* usage =
    "usage: gpu-benchmark MODEL none|exact|q8|q4 [PROMPT_TOKENS=1024 [DECODE_STEPS=128 "
    "[SEQUENCES=1\n"
    "                     [THREADS=0 [fastest|portable]]]]]\n";

template <class Work>
double seconds(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

struct Sequence {
  std::vector<TokenId> tokens;
  std::vector<PageId> pages;
};

/// Runs the rows and appends a greedy token to each one's sequence.
void step(Backend& backend, std::span<const ForwardRow> rows, std::span<Sequence> sequences) {
  backend.forward(rows);
  std::vector<SampleJob> jobs;
  for (int i = 0; i < std::ssize(rows); ++i) {
    if (rows[i].output_count > 0) jobs.push_back({.output = i, .params = {.temperature = 0}});
  }
  const std::vector<SampleResult> results = backend.sample(jobs);
  for (std::size_t i = 0; i < results.size(); ++i) {
    sequences[i].tokens.push_back(results[i].value().token);
  }
}

void prefill(Backend& backend, Sequence& sequence) {
  const auto length = static_cast<int>(sequence.tokens.size());
  const int chunk = backend.capacity().max_step_tokens;
  for (int first = 0; first < length; first += chunk) {
    const int count = std::min(chunk, length - first);
    const ForwardRow row{std::span(sequence.tokens).subspan(first, count), first, sequence.pages,
                         first + count == length ? 1 : 0};
    step(backend, {&row, 1}, {&sequence, 1});
  }
}

void decode(Backend& backend, std::span<Sequence> sequences) {
  std::vector<ForwardRow> rows;
  for (const Sequence& sequence : sequences) {
    rows.push_back({std::span(sequence.tokens).last(1),
                    static_cast<int>(sequence.tokens.size()) - 1, sequence.pages, 1});
  }
  step(backend, rows, sequences);
}

/// As for forced tokens: computes the sequence's last few tokens again, in one row.
void time_short_rows(Backend& backend, const Sequence& sequence) {
  fmt::print("ms for a row of");
  for (const int count : {1, 2, 3, 4, 6, 8, 12, 16}) {
    const int first = static_cast<int>(sequence.tokens.size()) - count;
    const ForwardRow row{std::span(sequence.tokens).last(count), first, sequence.pages, 1};
    Sequence scratch;
    std::vector<double> times(9);
    for (double& time : times) time = seconds([&] { step(backend, {&row, 1}, {&scratch, 1}); });
    std::ranges::sort(times);
    fmt::print("  {}: {:.1f}", count, 1000 * times[times.size() / 2]);
  }
  fmt::print("\n");
}

void run(const std::vector<std::string>& words) {
  const auto number = [&](std::size_t i, int otherwise) {
    return i < words.size() ? std::stoi(words[i]) : otherwise;
  };
  const int prompt_tokens = number(2, 1024);
  const int steps = number(3, 128);
  std::vector<Sequence> sequences(number(4, 1));
  const BackendOptions options{
      .quant = words[1] == "q8"   ? Quant::q8
               : words[1] == "q4" ? Quant::q4
                                  : Quant::none,
      .threads = number(5, 0),
      .kernels = words.back() == "portable" ? KernelChoice::portable : KernelChoice::fastest,
      .exact_weights = words[1] == "exact"};

  std::unique_ptr<Backend> backend;
  const double load_time = seconds([&] { backend = load_backend(words[0], options); });
  const DeviceReport report = backend->report();
  fmt::print("{}, {}, {}: loaded in {:.2f} s; memory reads at {:.1f} GB/s\n", report.device,
             report.instruction_set, report.weight_format, load_time,
             report.read_bytes_per_second / 1e9);
  for (const std::string& warning : report.warnings) fmt::print("warning: {}\n", warning);

  const Capacity capacity = backend->capacity();
  const int pages = (prompt_tokens + steps) / capacity.page_tokens + 1;
  for (int i = 0; i < std::ssize(sequences); ++i) {
    sequences[i].pages.resize(pages);
    std::iota(sequences[i].pages.begin(), sequences[i].pages.end(), i * pages);
    for (int k = 0; k < prompt_tokens; ++k) {
      sequences[i].tokens.push_back((i * 131 + k * 7919 + 1) % capacity.vocab_size);
    }
  }
  const auto count = static_cast<double>(sequences.size());
  const double prefill_time = seconds([&] {
    for (Sequence& sequence : sequences) prefill(*backend, sequence);
  });
  fmt::print("prefill: {:.1f} tokens/s\n", count * prompt_tokens / prefill_time);
  rusage used{};
  getrusage(RUSAGE_SELF, &used);
  fmt::print("peak memory: {} MiB\n", used.ru_maxrss >> 10);
  if (steps == 0) return;
  const double decode_time = seconds([&] {
    for (int i = 0; i < steps; ++i) decode(*backend, sequences);
  });
  fmt::print("decode: {:.1f} tokens/s, reading weights at {:.1f} GB/s\n",
             count * steps / decode_time,
             static_cast<double>(report.weight_bytes_per_step) * steps / decode_time / 1e9);
  if (steps >= 16) time_short_rows(*backend, sequences.front());
}

}  // namespace

int main(int count, char** words) {
  if (count < 3) {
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
