#include "tests/actors/toy_model.hpp"

#include <cmath>
#include <numeric>

#include "gpu/sampling/sampler.hpp"
#include "tests/actors/queued_backend.hpp"

namespace troupe::testing {
namespace {

constexpr int vocab_size = 257;

class ByteTokenizer : public Tokenizer {
 public:
  explicit ByteTokenizer(ToyModel& toy) : toy_(toy) { std::iota(bytes_.begin(), bytes_.end(), 0); }

  std::vector<TokenId> encode(std::string_view text, const EncodeOptions&) const override {
    toy_.clock->advance(toy_.tokenize_time);
    std::vector<TokenId> ids;
    for (const unsigned char byte : text) ids.push_back(byte);
    return ids;
  }
  std::string_view bytes(TokenId id) const override {
    if (id == '#' || id == '%') return {};
    return is_special(id) ? "<end>" : std::string_view(&bytes_[id], 1);
  }
  bool is_special(TokenId id) const override { return id == ToyModel::end_token; }
  std::optional<TokenId> find(std::string_view spelling) const override {
    for (TokenId id = 0; id < vocab_size; ++id) {
      if (!spelling.empty() && bytes(id) == spelling) return id;
    }
    return std::nullopt;
  }
  int size() const override { return vocab_size; }

 private:
  ToyModel& toy_;
  std::array<char, 256> bytes_{};
};

class ToyBackend : public Backend {
 public:
  explicit ToyBackend(ToyModel& toy) : toy_(toy) {}

  Capacity capacity() const override {
    return {.vocab_size = vocab_size,
            .page_tokens = 4,
            .page_count = toy_.page_count,
            .max_positions = 2048,
            .max_step_tokens = 256};
  }
  DeviceReport report() const override { return toy_.device; }

  void forward(std::span<const ForwardRow> rows) override {
    if (toy_.gated) toy_.steps.acquire();
    ++toy_.steps_run;
    toy_.clock->advance(toy_.step_time);
    inputs_.clear();
    for (const ForwardRow& row : rows) {
      if (row.tokens.back() == '!') throw std::runtime_error("the device is lost");
      toy_.clock->advance(toy_.token_time * row.tokens.size());
      inputs_.insert(inputs_.end(), row.tokens.end() - row.output_count, row.tokens.end());
    }
  }

  std::vector<SampleResult> sample(std::span<const SampleJob> jobs) override {
    std::vector<SampleResult> results;
    for (const SampleJob& job : jobs) {
      const TokenId input = inputs_.at(job.output);
      std::vector<float> logits(vocab_size, input == '?' ? NAN : -100.0F);
      if (input == 'z') {
        logits[ToyModel::end_token] = std::log(3.0F);
        logits['a'] = 0;
      } else {
        logits[input >= 'a' && input < 'z' ? input + 1 : 'a'] = 0;
      }
      results.push_back(sample_logits(logits, job));
    }
    return results;
  }

 private:
  ToyModel& toy_;
  std::vector<TokenId> inputs_;
};

}  // namespace

std::unique_ptr<Engine> ToyModel::start(EngineOptions options) {
  Model model{.name = "toy",
              .text = {.tokenizer = std::make_shared<ByteTokenizer>(*this),
                       .stop_ids = {end_token},
                       .default_sampling = {.temperature = 0}},
              .backend = std::make_unique<ToyBackend>(*this)};
  if (is_chat_model) {
    model.text.format.chat_template = ChatTemplate("{{ messages[0].content }}", {});
  }
  if (queues_work) model.backend = std::make_unique<QueuedBackend>(std::move(model.backend));
  options.speculate = speculate;
  options.clock = clock;
  return std::make_unique<Engine>(std::move(model), std::move(options));
}

}  // namespace troupe::testing
