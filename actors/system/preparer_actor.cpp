#include <deque>

#include "actors/request/prepare.hpp"
#include "actors/system/actors.hpp"

namespace troupe {
namespace {

// Each has a thread, so that a few huge prompts delay no small one.
constexpr int worker_count = 4;

using Worker = ActorOf<message::PrepareJob>;

// It stops at the first prompt that fails.
message::Prepared run(const message::PrepareJob& job, const ModelInfo& model) {
  message::Prepared prepared;
  try {
    for (const Prompt& prompt : job.prompts) {
      prepared.prompts.push_back(tokenize_prompt(prompt, job.add_special_tokens, model));
      if (std::holds_alternative<RequestError>(prepared.prompts.back())) break;
    }
  } catch (const std::exception& error) {
    prepared.prompts.emplace_back(
        RequestError{RequestError::Kind::internal, "internal_error",
                     std::string("The prompt could not be tokenized: ") + error.what()});
  }
  return prepared;
}

Worker::behavior_type work(Worker::pointer self, const Stage* stage) {
  on_exception(*self);
  return {[self, stage](const message::PrepareJob& job) {
    if (!job.wanted.expired()) job.done(run(job, stage->model));
    self->send(sender_of<PreparerActor>(*self), message::WorkerIdle{});
  }};
}

class PreparerImpl : public PreparerActor::base {
 public:
  PreparerImpl(caf::actor_config& config, const Stage* stage)
      : PreparerActor::base(config), stage_(stage) {}

  behavior_type make_behavior() override {
    on_exception(*this);
    for (int count = 0; count < worker_count; ++count) {
      idle_.push_back(spawn<caf::detached + caf::linked>(work, stage_));
    }
    return {
        [this](message::PrepareJob& job) {
          jobs_.push_back(std::move(job));
          dispatch();
        },
        [this](message::WorkerIdle) {
          idle_.push_back(sender_of<Worker>(*this));
          dispatch();
        },
    };
  }

  void on_exit() override {
    for (const message::PrepareJob& job : jobs_) job.done({{shutting_down()}});
    jobs_.clear();
    idle_.clear();
  }

 private:
  void dispatch() {
    std::erase_if(jobs_, [](const message::PrepareJob& job) { return job.wanted.expired(); });
    for (; !jobs_.empty() && !idle_.empty(); jobs_.pop_front(), idle_.pop_back()) {
      send(idle_.back(), std::move(jobs_.front()));
    }
  }

  const Stage* stage_;
  std::deque<message::PrepareJob> jobs_;
  std::vector<Worker> idle_;
};

}  // namespace

PreparerActor spawn_preparer(caf::actor_system& system, const Stage& stage) {
  return system.spawn<PreparerImpl>(&stage);
}

}  // namespace troupe
