#pragma once

#include <atomic>

#include "actors/request/permit.hpp"
#include "actors/system/caf.hpp"

namespace troupe {

using RequestActor = ActorOf<message::Prepared, message::GrammarReady, SequenceUpdate,
                             message::Cancel, message::Acknowledge, message::Abort>;
using SchedulerActor =
    ActorOf<message::AddSequences, message::AddCredit, message::CancelSequence, StepResult>;
using ExecutorActor = ActorOf<StepPlan, FinishStep>;
using PreparerActor = ActorOf<message::PrepareJob, message::WorkerIdle, GrammarOrder,
                              message::GrammarUnwanted, message::CompileIsSlow, CompileResult>;
using MetricsActor =
    ActorOf<SchedulerReport, GrammarReport, message::FirstToken, RequestRecord,
            message::ConnectionChange, message::Refusal, message::Scrape, message::FindRecord>;
using SupervisorActor = ActorOf<message::Watch, message::Abort>;

/// What the actors of one engine share. It outlives them, and only `ready` changes.
struct Stage {
  ModelInfo model;
  EngineOptions options;
  std::atomic<bool> ready = true;
  MetricsActor metrics;
  PreparerActor preparer;
  ExecutorActor executor;
  SchedulerActor scheduler;
  SupervisorActor supervisor;
};

/// A request as the engine took it in.
struct Submission {
  Request request;
  EventSink sink;
  Permit permit;
  SequenceId first_sequence = 0;  // Its choices are numbered on from here.
};

inline RequestError shutting_down() {
  return {RequestError::Kind::unavailable, "shutting_down", "The server is shutting down."};
}

// In this order: each uses the stage's handles of those before it.
MetricsActor spawn_metrics(caf::actor_system& system, const Stage& stage);
PreparerActor spawn_preparer(caf::actor_system& system, const Stage& stage);
ExecutorActor spawn_executor(caf::actor_system& system, const Stage& stage,
                             std::unique_ptr<Backend> backend);
SchedulerActor spawn_scheduler(caf::actor_system& system, const Stage& stage);
SupervisorActor spawn_supervisor(caf::actor_system& system, Stage& stage);
RequestActor spawn_request(caf::actor_system& system, const Stage& stage, Submission submission);

}  // namespace troupe
