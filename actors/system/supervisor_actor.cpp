#include <unordered_map>

#include "actors/system/actors.hpp"

namespace troupe {
namespace {

/// Watches the long-lived actors and every open request. When one of the former dies, or the engine
/// stops, each request ends with an error.
class SupervisorImpl : public SupervisorActor::base {
 public:
  SupervisorImpl(caf::actor_config& config, Stage* stage)
      : SupervisorActor::base(config), stage_(*stage) {}

  behavior_type make_behavior() override {
    watch_part(stage_.metrics, "metrics actor");
    watch_part(stage_.preparer, "preparer");
    watch_part(stage_.executor, "executor");
    watch_part(stage_.scheduler, "scheduler");
    set_down_handler([this](caf::down_msg& down) { note_exit(down); });
    return {
        [this](message::Watch) {
          const auto request = sender_of<RequestActor>(*this);
          monitor(request);
          requests_[request.id()] = request;
          if (abort_) send(request, *abort_);
        },
        [this](const message::Abort& abort) {
          stopping_ = true;
          abort_requests(abort);
          stop_when_drained();
        },
    };
  }

 private:
  template <class Handle>
  void watch_part(const Handle& part, const char* name) {
    monitor(part);
    part_names_[part.id()] = name;
  }

  void note_exit(const caf::down_msg& down) {
    if (requests_.erase(down.source.id()) > 0) return stop_when_drained();
    if (abort_) return;
    const std::string reason =
        "The " + part_names_.at(down.source.id()) + " failed: " + cause_of(down.reason);
    abort_requests({{RequestError::Kind::unavailable, "engine_failed", reason}});
    if (stage_.options.on_failure) stage_.options.on_failure(reason);
  }

  void abort_requests(const message::Abort& abort) {
    if (abort_) return;
    stage_.ready = false;
    abort_ = abort;
    for (const auto& [id, request] : requests_) send(request, abort);
  }

  void stop_when_drained() {
    if (!stopping_ || !requests_.empty()) return;
    stop_actor(stage_.scheduler);
    stop_actor(stage_.executor);
    stop_actor(stage_.preparer);
    stop_actor(stage_.metrics);
    quit();
  }

  Stage& stage_;
  std::unordered_map<caf::actor_id, std::string> part_names_;
  std::unordered_map<caf::actor_id, RequestActor> requests_;
  std::optional<message::Abort> abort_;
  bool stopping_ = false;
};

}  // namespace

SupervisorActor spawn_supervisor(caf::actor_system& system, Stage& stage) {
  return system.spawn<SupervisorImpl>(&stage);
}

}  // namespace troupe
