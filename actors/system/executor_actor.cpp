#include "actors/executor/executor.hpp"
#include "actors/system/actors.hpp"

namespace troupe {

// Detached: on a shared worker, a forward pass would freeze every stream and scrape.
ExecutorActor spawn_executor(caf::actor_system& system, const Stage& stage,
                             std::unique_ptr<Backend> backend) {
  auto executor = std::make_shared<Executor>(std::move(backend), stage.options.clock);
  return system.spawn<caf::detached>(
      [executor](ExecutorActor::pointer self) -> ExecutorActor::behavior_type {
        on_exception(*self);
        return {[self, executor](StepPlan& plan) {
          self->send(sender_of<SchedulerActor>(*self), executor->run(std::move(plan)));
        }};
      });
}

}  // namespace troupe
