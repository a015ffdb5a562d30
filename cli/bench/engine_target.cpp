#include "cli/bench/engine_target.hpp"

#include <future>

namespace troupe::bench {
namespace {

constexpr std::chrono::milliseconds stop_check_interval{250};

/// Each step after the first token reads the weights, and the keys and values before its token.
double decode_bytes(const DeviceReport& device, const Completed& end) {
  const Usage& usage = end.usage;
  const int steps =
      usage.completion_tokens - 1 - end.timings.forced_tokens - end.timings.accepted_tokens;
  const double mean_context = usage.prompt_tokens + usage.completion_tokens / 2.0;
  return std::max(steps, 0) * (static_cast<double>(device.weight_bytes_per_step) +
                               static_cast<double>(device.kv_bytes_per_token) * mean_context);
}

std::shared_ptr<const grammar::Constraint> constraint_for(const Job& job) {
  if (job.schema == nullptr) return nullptr;
  return std::make_shared<grammar::Constraint>(
      grammar::Constraint{.schema = *job.schema, .field = "--schema"});
}

class EngineConnection final : public Connection {
 public:
  EngineConnection(Engine& engine, Api api, const std::atomic<bool>& stop)
      : engine_(engine), api_(api), stop_(stop) {}

  void exchange(const Job& job, Sample& sample) override {
    // Tokens are timed on the engine's thread, so this one takes no core from the steps.
    const auto ending = std::make_shared<std::promise<Event>>();
    std::future<Event> last_event = ending->get_future();
    const RequestHandle handle = engine_.submit(request_for(job), [ending, &sample](Event event) {
      if (const auto* delta = std::get_if<Delta>(&event)) {
        if (!delta->tokens.empty()) sample.deliveries.push_back(Clock().now());
      } else if (!std::holds_alternative<Admitted>(event)) {
        ending->set_value(std::move(event));
      }
    });
    bool cancelled = false;
    while (last_event.wait_for(stop_check_interval) == std::future_status::timeout) {
      cancelled = stop_;
      if (cancelled) handle.cancel();
    }
    if (cancelled) throw std::runtime_error("interrupted");

    const Event end = last_event.get();
    if (const auto* failed = std::get_if<Failed>(&end)) {
      throw std::runtime_error(failed->error.message);
    }
    const auto& completed = std::get<Completed>(end);
    sample.prompt_tokens = completed.usage.prompt_tokens;
    sample.output_tokens = completed.usage.completion_tokens;
    sample.cached_tokens = completed.usage.cached_tokens;
    sample.decode_bytes = decode_bytes(engine_.model().device, completed);
  }

 private:
  Request request_for(const Job& job) const {
    return {.id = "bench",
            .prompt = api_ == Api::chat ? Prompt(Conversation{job.as_messages()}) : job.prompt,
            .sampling = {.temperature = 0},
            .constraint = constraint_for(job),
            .max_tokens = job.max_tokens,
            .ignore_eos = job.exact_length};
  }

  Engine& engine_;
  Api api_;
  const std::atomic<bool>& stop_;
};

class EngineTarget final : public Target {
 public:
  EngineTarget(Model model, EngineOptions options, Api api, const std::atomic<bool>& stop)
      : engine_(std::move(model), std::move(options)), api_(api), stop_(stop) {}

  TargetInfo info() const override {
    return {.model = engine_.model().name, .api = api_, .device = engine_.model().device};
  }

  std::unique_ptr<Connection> connect() override {
    return std::make_unique<EngineConnection>(engine_, api_, stop_);
  }

 private:
  Engine engine_;
  Api api_;
  const std::atomic<bool>& stop_;
};

}  // namespace

std::unique_ptr<Target> make_engine_target(Model model, EngineOptions options, Api api,
                                           const std::atomic<bool>& stop) {
  return std::make_unique<EngineTarget>(std::move(model), std::move(options), api, stop);
}

}  // namespace troupe::bench
