#include "tests/actors/rig.hpp"

#include <cmath>
#include <numeric>

#include "actors/check.hpp"
#include "gpu/sampling/sampler.hpp"
#include "tests/actors/queued_backend.hpp"
#include "text/grammar/compile.hpp"

namespace troupe::testing {
namespace {

constexpr int rig_vocab_size = Rig::end_token + 1;
constexpr int rig_page_tokens = 4;

class Bytes : public Tokenizer {
 public:
  Bytes() { std::iota(bytes_.begin(), bytes_.end(), 0); }

  std::vector<TokenId> encode(std::string_view text, const EncodeOptions&) const override {
    return {text.begin(), text.end()};
  }
  std::string_view bytes(TokenId id) const override {
    return is_special(id) ? "<end>" : std::string_view(&bytes_[id], 1);
  }
  bool is_special(TokenId id) const override { return id == Rig::end_token; }
  std::optional<TokenId> find(std::string_view spelling) const override {
    if (spelling.size() != 1) return std::nullopt;
    return static_cast<unsigned char>(spelling[0]);
  }
  int size() const override { return rig_vocab_size; }

 private:
  std::array<char, 256> bytes_{};
};

std::uint64_t stir(std::uint64_t state, std::uint64_t value) {
  state = (state ^ value) * 0xD1342543DE82EF95 + 1;
  return state ^ state >> 29;
}

std::vector<float> logits_after(std::span<const TokenId> text) {
  std::uint64_t hash = std::accumulate(text.begin(), text.end(), std::uint64_t{1}, stir);
  std::vector<float> logits(rig_vocab_size, text[0] == '?' && hash % 16 == 0 ? NAN : -20.0F);
  for (TokenId letter = 'a'; letter <= 'z'; ++letter) {
    hash = stir(hash, letter);
    logits[letter] = static_cast<float>(hash % 1000) / 500;
  }
  logits[Rig::end_token] = hash % 16 == 1 ? 9 : -20;
  const int size = static_cast<int>(text.size());
  for (int place = size - 1; place >= 2 && text[0] != '~'; --place) {
    if (text[place - 1] != text[size - 1] || text[place - 2] != text[size - 2]) continue;
    logits[text[place]] = 7;
    break;
  }
  return logits;
}

class CopyingBackend : public Backend {
 public:
  CopyingBackend(const RigOptions& options, ManualClock& clock)
      : options_(options), clock_(clock), kv_(std::size_t{rig_page_tokens} * options.page_count) {}

  Capacity capacity() const override {
    return {.vocab_size = rig_vocab_size,
            .page_tokens = rig_page_tokens,
            .page_count = options_.page_count,
            .max_positions = 8192,
            .max_step_tokens = options_.max_step_tokens,
            .max_rows = options_.max_rows};
  }
  DeviceReport report() const override {
    return {.weight_bytes_per_step = options_.step_time.count(),
            .kv_bytes_per_token = 1,
            .read_bytes_per_second = 1e9};
  }

  void forward(std::span<const ForwardRow> rows) override {
    check(std::ssize(rows) <= options_.max_rows, "the rows fit the device");
    logits_.clear();
    int tokens = 0;
    for (const ForwardRow& row : rows) {
      const int end = row.first_position + static_cast<int>(row.tokens.size());
      check(std::ssize(row.pages) * rig_page_tokens >= end, "a row has its pages");
      std::vector<TokenId> text;
      for (int position = 0; position < end; ++position) {
        const PageId page = row.pages[position / rig_page_tokens];
        TokenId& slot = kv_.at(page * rig_page_tokens + position % rig_page_tokens);
        if (position >= row.first_position) slot = row.tokens[position - row.first_position];
        text.push_back(slot);
        if (position >= end - row.output_count) logits_.push_back(logits_after(text));
      }
      tokens += end - row.first_position;
    }
    check(tokens <= options_.max_step_tokens, "the tokens fit the device");
    clock_.advance(options_.step_time + options_.token_time * tokens);
  }

  std::vector<SampleResult> sample(std::span<const SampleJob> jobs) override {
    std::vector<SampleResult> results;
    for (const SampleJob& job : jobs) results.push_back(sample_logits(logits_.at(job.output), job));
    return results;
  }

 private:
  RigOptions options_;
  ManualClock& clock_;
  std::vector<TokenId> kv_;
  std::vector<std::vector<float>> logits_;
};

}  // namespace

Rig::Rig(const RigOptions& options) : options_(options), tokenizer_(std::make_shared<Bytes>()) {
  std::unique_ptr<Backend> backend = std::make_unique<CopyingBackend>(options, *clock_);
  if (options.steps_in_flight == 2) backend = std::make_unique<QueuedBackend>(std::move(backend));
  scheduler_.emplace(SchedulerConfig{.capacity = backend->capacity(),
                                     .device = backend->report(),
                                     .tpot_target_ms = options.tpot_target_ms,
                                     .speculate = options.speculate});
  executor_.emplace(std::move(backend), clock_,
                    MaskOptions{tokenizer_, std::size_t{1} << 24, options.mask_budget});
}

SequenceSpec Rig::spec(std::string_view prompt, int max_tokens) {
  return {.prompt = {prompt.begin(), prompt.end()},
          .max_tokens = max_tokens,
          .sampling = {.params = {.temperature = 0}, .bias = {{end_token, -100}}}};
}

void Rig::constrain(SequenceSpec& spec, const std::string& regex) {
  spec.sampling.grammar =
      grammar::compile({.kind = grammar::Constraint::Kind::regex, .text = regex});
  spec.may_jump = true;
}

SequenceId Rig::add(SequenceSpec spec) {
  const SequenceId id = spec.id = replies.size();
  replies[id] = {};
  spec.timeline = Timeline(clock_->now());
  scheduler_->add(std::move(spec), clock_->now());
  advance();
  return id;
}

void Rig::cancel(SequenceId id) {
  if (auto update = scheduler_->cancel(id, clock_->now())) receive(std::move(*update));
  advance();
}

void Rig::advance() {
  while (std::optional<StepPlan> plan = scheduler_->plan(clock_->now())) {
    for (const PlanRow& row : plan->rows) rows_run_ahead += row.tokens.empty();
    orders_.emplace_back(std::move(*plan));
    if (steps_planned_++ == steps) clock_->advance(options_.turnaround);
  }
  if (scheduler_->take_finish_order()) orders_.emplace_back(FinishStep{});
}

void Rig::receive(SequenceUpdate update) {
  Reply& reply = replies.at(update.id);
  check(!reply.end, "nothing follows a sequence's end");
  if (reply.tokens.empty()) reply.first_step = steps;
  reply.last_step = steps;
  reply.tokens.insert(reply.tokens.end(), update.prompt_scores.begin(), update.prompt_scores.end());
  reply.tokens.insert(reply.tokens.end(), update.tokens.begin(), update.tokens.end());
  reply.end = update.end;
  reply.account = update.account;
  scheduler_->add_credit(update.id, static_cast<int>(update.tokens.size()), clock_->now());
}

bool Rig::turn_scheduler() {
  if (results_.empty()) return false;
  StepResult result = std::move(results_.front());
  results_.pop_front();
  ++steps;
  check(result.started_at >= last_finished_at_, "steps do not overlap");
  last_finished_at_ = result.finished_at;
  step_durations += result.finished_at - result.started_at;
  for (SequenceUpdate& update : scheduler_->complete(std::move(result), clock_->now())) {
    receive(std::move(update));
  }
  advance();
  return true;
}

bool Rig::turn_executor() {
  if (orders_.empty()) return false;
  auto order = std::move(orders_.front());
  orders_.pop_front();
  if (auto* plan = std::get_if<StepPlan>(&order)) {
    executor_->run(std::move(*plan), [&](StepResult done) { results_.push_back(std::move(done)); });
  } else {
    results_.push_back(executor_->finish());
  }
  return true;
}

void Rig::run() {
  while (turn_scheduler() || turn_executor()) continue;
}

}  // namespace troupe::testing
