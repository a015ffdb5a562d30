// Whole models through the real scheduler and executor, with two steps in flight.

#include <catch2/catch.hpp>
#include <numeric>

#include "tests/actors/client.hpp"
#include "tests/cuda/models.hpp"
#include "tests/gpu/support.hpp"

namespace troupe::testing {
namespace {

constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyz0123456789_";
constexpr int alternatives = 8;

class LetterTokenizer : public Tokenizer {
 public:
  std::vector<TokenId> encode(std::string_view text, const EncodeOptions&) const override {
    std::vector<TokenId> ids;
    for (const char letter : text) ids.push_back(static_cast<TokenId>(letters.find(letter)));
    return ids;
  }
  std::string_view bytes(TokenId id) const override { return letters.substr(id, 1); }
  bool is_special(TokenId) const override { return false; }
  std::optional<TokenId> find(std::string_view) const override { return std::nullopt; }
  int size() const override { return static_cast<int>(letters.size()); }
};

std::string spell(std::span<const TokenId> tokens) {
  std::string text;
  for (const TokenId id : tokens) text += letters[id];
  return text;
}

/// The relative errors of many logprobs.
struct Errors {
  void add(float actual, float expected) {
    all.push_back(worst_error({&actual, 1}, {&expected, 1}));
  }
  double mean() const {
    return std::reduce(all.begin(), all.end()) / static_cast<double>(all.size());
  }

  /// Where two experts nearly tie, rounding may pick the other, and that token's result is far off.
  void check(double tolerance, bool has_experts) const {
    const auto far = std::ranges::count_if(all, [&](double error) { return error >= tolerance; });
    CHECK(far <= (has_experts ? std::ssize(all) / 30 : 0));
    CHECK(mean() < tolerance / 8);
  }

  std::vector<double> all;
};

bool has_experts(const TinyModel& model) {
  return !model.config["num_experts_per_tok"].is_null();
}

/// Compares the logprobs of replies with the scalar reference's at every position; and with
/// transformers' wherever a reply has followed the recorded tokens to a recorded position.
class Judge {
 public:
  explicit Judge(const TinyModel& model) : model_(model) {}

  void add(std::vector<TokenId> tokens, const std::vector<SampledToken>& reply) {
    const std::size_t first = tokens.size() - 1;
    for (const SampledToken& sampled : reply) tokens.push_back(sampled.token);
    const std::size_t shared = std::ranges::mismatch(tokens, model_.tokens).in1 - tokens.begin();
    const std::vector<float> reference = reference_logprobs(model_, tokens);
    const std::vector<float> recorded = recorded_logprobs(model_);
    for (std::size_t position = first; position < first + reply.size(); ++position) {
      const SampledToken& sampled = reply[position - first];
      REQUIRE(sampled.top.size() == alternatives);
      std::vector<TokenLogprob> entries = sampled.top;
      entries.push_back({sampled.token, sampled.logprob.value()});
      const std::size_t record =
          std::ranges::find(model_.positions, position) - model_.positions.begin();
      for (const auto [token, logprob] : entries) {
        by_reference.add(logprob, reference[position * letters.size() + token]);
        if (position >= shared || record == model_.positions.size()) continue;
        by_transformers.add(logprob, recorded[record * letters.size() + token]);
      }
    }
  }

  Errors by_reference;
  Errors by_transformers;

 private:
  const TinyModel& model_;
};

/// Serves at once a scored prompt, a forced continuation, a masked reply and two free ones.
Judge serve_mixed_load(const TinyModel& model, Quant quant, const TinyModel& reference) {
  model.save();
  reference.save();
  auto backend = load_on_gpu(model, {.quant = quant});
  const cuda::CudaBackend& device = *backend;
  const std::int64_t replays_at_start = device.counts().replays;
  Engine engine({.name = "tiny",
                 .text = {.tokenizer = std::make_shared<LetterTokenizer>()},
                 .backend = std::move(backend)},
                {});
  const auto start = [&](int count) {
    return std::vector(model.tokens.begin(), model.tokens.begin() + count);
  };
  const auto request = [&](int prompt_tokens, int max_tokens, const std::string& regex = "") {
    Request made{.prompt = start(prompt_tokens),
                 .sampling = {.temperature = 1, .repetition_penalty = 1.3, .seed = prompt_tokens},
                 .max_tokens = max_tokens,
                 .top_logprobs = alternatives};
    if (!regex.empty()) {
      made.constraint = std::make_shared<grammar::Constraint>(
          grammar::Constraint{.kind = grammar::Constraint::Kind::regex, .text = regex});
    }
    return made;
  };
  const std::string ending = spell(std::span(model.tokens).subspan(126));
  Request scoring = request(150, 1);
  scoring.score_prompt = true;
  Client free(engine, request(1, 24));
  Client masked(engine, request(16, 12, "[a-e]{3}_and_[0-9]{3}"));
  Client scored(engine, scoring);
  Client forced(engine, request(126, 30, ending + "[a-z]"));
  Client deep(engine, request(71, 6));

  Judge judge(reference);
  const std::vector<SampledToken> scores = scored.tokens();
  REQUIRE(scores.size() == 151);
  judge.add(start(1), {scores.begin() + 1, scores.end()});
  judge.add(start(1), free.tokens());
  judge.add(start(16), masked.tokens());
  judge.add(start(126), forced.tokens());
  judge.add(start(71), deep.tokens());
  CHECK_THAT(masked.text(), Catch::Matches("[a-e]{3}_and_[0-9]{3}"));
  CHECK_THAT(forced.text(), Catch::Matches(ending + "[a-z]"));
  CHECK(forced.completed().timings.forced_tokens == std::ssize(ending));
  CHECK(device.counts().replays > replays_at_start);
  CHECK(judge.by_reference.all.size() == (150 + 24 + 11 + 25 + 6) * (alternatives + 1));
  CHECK(judge.by_transformers.all.size() >= 14 * (alternatives + 1));
  return judge;
}

TEST_CASE("every recorded model gives transformers' logprobs under a mixed load") {
  for (const auto& [name, recorded] : tiny_model_cases().as_object()) {
    CAPTURE(name);
    const TinyModel model(name);
    const Judge judge = serve_mixed_load(model, Quant::none, model);
    judge.by_transformers.check(logprob_tolerance(model), has_experts(model));
    judge.by_reference.check(logprob_tolerance(model), has_experts(model));
  }
}

TEST_CASE("in 8 bits, every family stays near transformers' logprobs") {
  for (const Family& family : families()) {
    const auto& cases = tiny_model_cases().as_object();
    const auto found = std::ranges::find_if(cases, [&](const json::Member& recorded) {
      return recorded.second["config"]["model_type"] == family.model_type;
    });
    REQUIRE(found != cases.end());
    CAPTURE(found->first);
    const TinyModel model(found->first);
    const double mean = serve_mixed_load(model, Quant::q8, model).by_transformers.mean();
    CHECK(mean < 0.05);
  }
}

TEST_CASE("quantised weights give the logprobs of their own values under a mixed load") {
  const char* name = GENERATE("llama", "yarn rope_parameters", "qwen3_moe", "gemma3");
  const Quant quant = GENERATE(Quant::q8, Quant::q4);
  CAPTURE(name, quant);
  TinyModel rounded(name);
  round_as_on_gpu(rounded, quant);
  serve_mixed_load(TinyModel(name), quant, rounded)
      .by_reference.check(bf16_tolerance, has_experts(rounded));
}

}  // namespace
}  // namespace troupe::testing
