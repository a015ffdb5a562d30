#include <deque>

#include "actors/request/prepare.hpp"
#include "actors/system/actors.hpp"

namespace troupe {
namespace {

// Each has a thread, so that a few huge prompts delay no small one.
constexpr int worker_count = 4;

// Several times what a usual schema takes.
constexpr std::chrono::milliseconds slow_compile_time{25};

using Worker = ActorOf<message::PrepareJob>;
// Threads of their own, so that no prompt waits for a grammar.
using Compiler = ActorOf<CompileJob>;

// It stops at the first prompt that fails.
message::Prepared run(const message::PrepareJob& job, const ModelInfo& model) {
  message::Prepared prepared;
  try {
    for (const Prompt& prompt : job.prompts) {
      prepared.prompts.push_back(tokenize_prompt(prompt, job.add_special_tokens, model));
      if (std::holds_alternative<RequestError>(prepared.prompts.back())) return prepared;
    }
    prepared.constraint = job.constraint_after
                              ? job.constraint_after(std::get<0>(prepared.prompts.front()))
                              : job.constraint;
    if (prepared.constraint) prepared.grammar_key = grammar::identity(*prepared.constraint);
  } catch (const std::exception& error) {
    prepared.prompts.emplace_back(
        RequestError{RequestError::Kind::internal, "internal_error",
                     std::string("The request could not be prepared: ") + error.what()});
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

Compiler::behavior_type compile(Compiler::pointer self, const Stage* stage) {
  on_exception(*self);
  return {[self, stage](const CompileJob& job) {
    self->send(sender_of<PreparerActor>(*self), compile_grammar(job, *stage->options.clock));
  }};
}

class PreparerImpl : public PreparerActor::base {
 public:
  PreparerImpl(caf::actor_config& config, const Stage* stage)
      : PreparerActor::base(config),
        stage_(stage),
        grammars_(stage->options.compiled_cache_bytes()) {}

  behavior_type make_behavior() override {
    on_exception(*this);
    for (int count = 0; count < worker_count; ++count) {
      idle_.push_back(spawn<caf::detached + caf::linked>(work, stage_));
    }
    for (int count = 0; count < GrammarDesk::threads; ++count) {
      idle_compilers_.push_back(spawn<caf::detached + caf::linked>(compile, stage_));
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
        [this](GrammarOrder& order) {
          grammars_.order(std::move(order));
          dispatch_grammars();
        },
        [this](message::GrammarUnwanted) {
          grammars_.drop_unwanted();
          dispatch_grammars();
        },
        [this](message::CompileIsSlow slow) { grammars_.mark_slow(slow.id); },
        [this](CompileResult& result) {
          idle_compilers_.push_back(sender_of<Compiler>(*this));
          grammars_.complete(std::move(result));
          dispatch_grammars();
        },
    };
  }

  void on_exit() override {
    for (const message::PrepareJob& job : jobs_) job.done({{shutting_down()}});
    jobs_.clear();
    idle_.clear();
    grammars_.close(shutting_down());
    for (const auto& answer : grammars_.take_answers()) answer();
    idle_compilers_.clear();
  }

 private:
  void dispatch() {
    std::erase_if(jobs_, [](const message::PrepareJob& job) { return job.wanted.expired(); });
    for (; !jobs_.empty() && !idle_.empty(); jobs_.pop_front(), idle_.pop_back()) {
      send(idle_.back(), std::move(jobs_.front()));
    }
  }

  void dispatch_grammars() {
    for (; !idle_compilers_.empty(); idle_compilers_.pop_back()) {
      std::optional<CompileJob> job = grammars_.next_job();
      if (!job) break;
      delayed_send(caf::actor_cast<PreparerActor>(this), slow_compile_time,
                   message::CompileIsSlow{job->id});
      send(idle_compilers_.back(), std::move(*job));
    }
    send(stage_->metrics, grammars_.take_report());
    for (const auto& answer : grammars_.take_answers()) answer();
  }

  const Stage* stage_;
  std::deque<message::PrepareJob> jobs_;
  std::vector<Worker> idle_;
  GrammarDesk grammars_;
  std::vector<Compiler> idle_compilers_;
};

}  // namespace

PreparerActor spawn_preparer(caf::actor_system& system, const Stage& stage) {
  return system.spawn<PreparerImpl>(&stage);
}

}  // namespace troupe
