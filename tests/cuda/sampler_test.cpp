#include <deque>
#include <limits>
#include <random>

#include "gpu/cuda/device.hpp"
#include "tests/cuda/sampler_support.hpp"

namespace troupe {
namespace {

using testing::SamplerRig;
using TokenIds = std::vector<TokenId>;

constexpr float highest_logit = std::numeric_limits<float>::max();

/// Makes logits and jobs, and owns the jobs' lists.
class SamplingCases {
 public:
  SamplingCases(int vocab_size, unsigned seed) : vocab_size_(vocab_size), random_(seed) {}

  /// Row after row: peaked as a model's, even, with many ties, all equal, and with both zeros.
  std::vector<float> logits(int rows) {
    std::vector<float> values;
    std::normal_distribution<float> peaked(-2, 4);
    for (int row = 0; row < rows; ++row) {
      for (int token = 0; token < vocab_size_; ++token) {
        const float kinds[] = {peaked(random_), static_cast<float>(below(1 << 20)) * 0x1p-17F - 4,
                               static_cast<float>(below(4)) - 2, -1.5F, one_of(0.F, -0.F, -3.F)};
        values.push_back(kinds[row % 5]);
      }
    }
    return values;
  }

  SampleJob job(int rows) {
    SampleJob job{.output = below(rows),
                  .params = {.temperature = one_of(0.0, 0.1, 0.7, 1.0, 1.0, 3.0),
                             .top_k = one_of(0, 0, 0, 0, 1, 2, 5, 40, 128, 999, vocab_size_ - 1),
                             .top_p = one_of(1.0, 1.0, 0.913, 0.517, 0.0531),
                             .min_p = one_of(0.0, 0.0, 0.0, 0.05, 0.6, 1.0),
                             .repetition_penalty = one_of(1.0, 1.25, 0.5),
                             .presence_penalty = one_of(0.0, 1.0, -2.0),
                             .frequency_penalty = one_of(0.0, 0.5, -0.25)},
                  .random = {std::uint64_t{random_()} << 20, static_cast<std::uint32_t>(below(9)),
                             static_cast<std::uint32_t>(random_())}};
    if (below(12) == 0) job.given = below(vocab_size_);
    if (below(3) == 0) job.top_logprobs = one_of(0, 1, 5, 20, cuda::Sampler::max_alternatives);
    if (below(4) == 0) job.bias = bias(one_of(1, 30, vocab_size_));
    if (below(4) == 0) job.seen = seen(one_of(3, 50, 100));
    if (below(4) == 0) job.banned = ids(one_of(1, 3, std::min(vocab_size_, 1024)));
    if (below(4) == 0) job.allowed = mask(one_of(1, 50, 97));
    if (below(4) == 0) job.stop_ids = ids(std::min(vocab_size_, 1024));
    return job;
  }

  std::vector<SampleJob> jobs(int count, int rows) {
    std::vector<SampleJob> all(count);
    for (SampleJob& one : all) one = job(rows);
    return all;
  }

  /// A long list names many tokens twice.
  std::span<const LogitBias> bias(int count) {
    auto& list = biases_.emplace_back(count);
    for (LogitBias& entry : list) entry = {below(vocab_size_), one_of(-9.F, 0.3F, 1.5F, 7.F)};
    return list;
  }

  std::span<const SeenToken> seen(int percent) {
    auto& list = seen_.emplace_back();
    for (TokenId token = 0; token < vocab_size_; ++token) {
      if (below(100) < percent) list.push_back({token, below(4)});
    }
    std::shuffle(list.begin(), list.end(), random_);
    return list;
  }

  std::span<const TokenId> ids(int count) {
    TokenIds& list = ids_.emplace_back(count);
    for (TokenId& token : list) token = below(vocab_size_);
    return list;
  }

  /// Bits past the vocabulary are set too, and must not count.
  TokenMask mask(int percent) {
    auto& words = masks_.emplace_back((vocab_size_ + 63) / 64);
    for (int bit = 0; bit < 64 * std::ssize(words); ++bit) {
      words[bit / 64] |= std::uint64_t{bit >= vocab_size_ || below(100) < percent} << bit % 64;
    }
    return words;
  }

 private:
  int below(int limit) { return static_cast<int>(random_() % limit); }

  template <class Value, class... Others>
  Value one_of(Value first, Others... others) {
    return std::array{first, others...}[below(1 + sizeof...(others))];
  }

  int vocab_size_;
  std::mt19937 random_;
  std::deque<std::vector<LogitBias>> biases_;
  std::deque<std::vector<SeenToken>> seen_;
  std::deque<TokenIds> ids_;
  std::deque<std::vector<std::uint64_t>> masks_;
};

cuda::Limits least_staging(int vocab_size) {
  return {.max_tokens = 1, .staging_bytes = cuda::Sampler::staging_bytes(vocab_size)};
}

void check_random_jobs(int vocab_size, int jobs) {
  SamplingCases cases(vocab_size, vocab_size);
  SamplerRig rig(vocab_size, cases.logits(7), jobs, least_staging(2 * vocab_size));
  rig.check(cases.jobs(jobs, 7));
}

TEST_CASE("random sampling jobs give what they give on the CPU", "[sampler]") {
  check_random_jobs(1, 60);
  check_random_jobs(37, 150);
  check_random_jobs(256, 100);
  check_random_jobs(1500, 300);
  check_random_jobs(50'257, 24);
}

TEST_CASE("a thread of the pick takes several groups of a long vocabulary", "[sampler]") {
  SamplingCases cases(70'000, 1);
  SamplerRig rig(70'000, cases.logits(1));
  rig.check({{.params = {.temperature = 0}},
             {.params = {.temperature = 4}, .random = {1}},
             {.params = {.temperature = 4, .top_p = 0.9}, .random = {2}},
             {.params = {.temperature = 4, .top_k = 50}, .random = {3}, .top_logprobs = 20}});
}

TEST_CASE("random sampling jobs at the sizes of real models", "[.][large][sampler]") {
  check_random_jobs(1500, 4096);
  check_random_jobs(128'256, 300);
  check_random_jobs(262'208, 300);
  check_random_jobs(cuda::Sampler::max_vocab_size, 20);
}

TEST_CASE("a round may need more working rows and summaries than there are", "[sampler]") {
  SamplingCases cases(200, 2);
  SamplerRig rig(200, cases.logits(2));
  std::vector<SampleJob> jobs;
  for (std::uint64_t seed = 0; seed < 400; ++seed) {
    jobs.push_back({.output = seed % 3 == 0, .random = {seed}});
    if (seed < 70) jobs.back().bias = cases.bias(20);
  }
  const std::uint64_t batch = rig.context.stream.batch_number();
  rig.start(jobs);
  CHECK(rig.context.stream.batch_number() == batch + 1);
  const std::vector<SampleResult> first = rig.sampler.results();
  CHECK((rig.check(jobs) == first));
}

TEST_CASE("the largest sampling jobs fit the least staging, one to a batch", "[sampler]") {
  for (const int vocab_size : {3, 1501}) {
    SamplingCases cases(vocab_size, 3);
    SamplerRig rig(vocab_size, cases.logits(2), 8, least_staging(vocab_size));
    std::vector<SampleJob> jobs = cases.jobs(6, 2);
    for (SampleJob& job : jobs) {
      job.given.reset();
      job.bias = cases.bias(vocab_size + cuda::Sampler::spare_list_entries - 1);
      job.seen = cases.seen(100);
      job.banned = cases.ids(1);
      job.allowed = cases.mask(97);
    }
    const std::uint64_t batch = rig.context.stream.batch_number();
    rig.start(jobs);
    CHECK(rig.context.stream.batch_number() == batch + jobs.size());
    rig.check(jobs);
  }
}

TEST_CASE("results and picks outlive their jobs and later work", "[sampler]") {
  SamplerRig rig(3, {0, 1, 5, 9, 1, 2});
  const TokenId* const picks = rig.sampler.picks();
  {
    const TokenIds stop_ids{2};
    const std::vector<LogitBias> bias{{1, 100}};
    rig.start(std::vector<SampleJob>{{.params = {.temperature = 0}, .stop_ids = stop_ids},
                                     {.output = 1, .bias = bias, .stop_ids = stop_ids}});
  }
  rig.context.stream.stage<float>(std::vector<float>(1000, 7));
  rig.context.stream.submit();
  const std::vector<SampleResult> results = rig.sampler.results();
  CHECK(results.at(0).value().logprob.value() ==
        Approx(5 - std::log(1 + std::exp(1) + std::exp(5))).margin(1e-5));
  CHECK((results.at(1) == SampledToken{.token = 1}));
  CHECK(rig.read_picks(2) == TokenIds{2, 1});

  // A round without jobs still submits the step.
  const std::uint64_t batch = rig.context.stream.batch_number();
  rig.start({});
  CHECK(rig.context.stream.batch_number() == batch + 1);
  CHECK(rig.sampler.results().empty());
  CHECK(rig.read_picks(2) == TokenIds{2, 1});
  CHECK(rig.sampler.picks() == picks);
}

TEST_CASE("the GPU ranks the lower id first among equal logits", "[sampler]") {
  std::vector<float> logits(5000);
  logits[4000] = logits[300] = logits[301] = 1;
  SamplerRig rig(5000, logits);
  CHECK(rig.check({{.params = {.temperature = 0}, .top_logprobs = 5}})[0]->token == 300);
  for (const SamplingParams& params :
       {SamplingParams{.top_k = 2}, {.temperature = 0.01, .top_p = 0.5}}) {
    std::vector<SampleJob> jobs;
    for (std::uint64_t seed = 0; seed < 12; ++seed) {
      jobs.push_back({.params = params, .random = {seed}});
    }
    std::set<TokenId> tokens;
    for (const SampleResult& result : rig.check(jobs)) tokens.insert(result->token);
    CHECK(tokens == std::set{300, 301});
  }
}

TEST_CASE("on the GPU, a tiny temperature or top_p gives the greedy answer", "[sampler]") {
  SamplerRig rig(1500, SamplingCases(1500, 4).logits(5));
  for (int row = 0; row < 5; ++row) {
    std::vector<SampleJob> jobs;
    for (const SamplingParams& params : {SamplingParams{.temperature = 0},
                                         {.temperature = 1e-40},
                                         {.top_p = 1e-9},
                                         {.top_p = 5e-324}}) {
      jobs.push_back({.output = row, .params = params, .random = {jobs.size()}, .top_logprobs = 5});
    }
    const std::vector<SampleResult> results = rig.check(jobs);
    CHECK(std::ranges::count(results, results[0]) == 4);
  }
}

TEST_CASE("on the GPU, extreme settings give an allowed token and finite logprobs", "[sampler]") {
  SamplerRig rig(4, {-3, 5, 0, 4, -highest_logit, highest_logit, highest_logit, -highest_logit});
  const std::vector<SeenToken> seen{{0, 1'000'000}, {1, 1}, {2, 0}, {3, 2}};
  const TokenIds banned{1};
  for (const float amount : {-highest_logit, -100.F, highest_logit}) {
    const std::vector<LogitBias> bias{{0, amount}, {2, amount}, {3, amount}};
    std::vector<SampleJob> jobs;
    for (const int row : {0, 1}) {
      for (const double penalty : {1e-300, 1e-30, 1.0, 1e30, 1e300}) {
        for (const double temperature : {0.0, 1e-5, 1.0, 1e300}) {
          jobs.push_back({.output = row,
                          .params = {temperature, 3, 0.9, 0, penalty, 2, -2},
                          .random = {jobs.size()},
                          .bias = bias,
                          .seen = seen,
                          .banned = banned,
                          .top_logprobs = 4});
        }
      }
    }
    for (const SampleResult& result : rig.check(jobs)) {
      REQUIRE(result.value().token != 1);
      REQUIRE(std::isfinite(result->logprob.value()));
      REQUIRE(std::isfinite(result->top.back().logprob));
    }
  }
}

TEST_CASE("biases of one token apply in their order", "[sampler]") {
  SamplerRig rig(3, {0, 1, 0.5});
  // The last step counts only if it comes last. Far apart, the steps fall to different threads.
  for (const std::size_t gap : {1, 2, 33, 400, 600, 700, 1000}) {
    std::vector<LogitBias> bias(2 * gap + 1);
    bias[0] = {1, 1e20F};
    bias[gap] = {1, -1e20F};
    const auto pick_after = [&](float last) {
      bias.back() = {1, last};
      return rig.check({{.params = {.temperature = 0}, .bias = bias}})[0]->token;
    };
    CHECK(pick_after(0) == 2);
    CHECK(pick_after(1) == 1);
  }
}

TEST_CASE("on the GPU, broken logits or no allowed token give no result", "[sampler]") {
  constexpr int vocab_size = 700;
  constexpr float endless = std::numeric_limits<float>::infinity();
  SamplingCases cases(vocab_size, 5);
  std::vector<float> logits = cases.logits(16);
  const TokenMask nothing = cases.mask(0);
  TokenIds everything(vocab_size);
  std::iota(everything.begin(), everything.end(), 0);
  std::vector<SampleJob> jobs{{.allowed = nothing, .top_logprobs = 3},
                              {.params = {.temperature = 0}, .banned = everything}};
  int row = 0;
  for (const float bad : {std::nanf(""), endless, -endless}) {
    for (const TokenId token : {0, 127, 530, 640, 699}) {
      logits[++row * vocab_size + token] = bad;
      jobs.push_back({.output = row, .top_logprobs = 2});
      jobs.push_back({.output = row, .given = 1});
      jobs.push_back({.output = row, .banned = std::span(everything).subspan(token, 1)});
    }
  }
  SamplerRig rig(vocab_size, logits);
  rig.check(std::vector<SampleJob>(jobs.size(), {.given = 9}));  // Picks that must be replaced.
  CHECK(std::ranges::count(rig.check(jobs), SampleResult()) == std::ssize(jobs));
  CHECK(rig.check({{.given = 5, .allowed = nothing}})[0].has_value());
}

TEST_CASE("the GPU's sampler names the limit that a job is over", "[sampler]") {
  using Catch::Contains;
  SamplingCases cases(100, 6);
  SamplerRig rig(100, cases.logits(1), 4);
  const auto start = [&](const SampleJob& job) { rig.start({&job, 1}); };
  const std::uint64_t one_word[] = {1};
  CHECK_THROWS_WITH(rig.sampler.begin(5), Contains("at most 4 tokens in a step"));
  CHECK_THROWS_WITH(start({.top_logprobs = 33}), Contains("at most 32 alternatives"));
  CHECK_THROWS_WITH(start({.bias = cases.bias(2149)}), Contains("at most 2148 biases and bans"));
  CHECK_THROWS_WITH(start({.allowed = one_word}), Contains("shorter than the vocabulary"));
  CHECK_THROWS_WITH(start({.output = 1}), Contains("does not fit its logits"));
  CHECK_THROWS_WITH(rig.sampler.end(), Contains("without one of its jobs"));
  CHECK_THROWS_AS(cuda::Sampler(rig.context, (1 << 22) + 1, 4), cuda::Unusable);
  CHECK_THROWS_WITH(cuda::Sampler(rig.context, 1 << 18, 4), Contains("staging buffer is too"));
  rig.check(cases.jobs(4, 1));
}

}  // namespace
}  // namespace troupe
