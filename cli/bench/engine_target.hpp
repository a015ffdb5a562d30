#pragma once

#include <atomic>

#include "actors/engine.hpp"
#include "cli/bench/target.hpp"

namespace troupe::bench {

/// An engine in this process. Its requests are cancelled once `stop` is set.
std::unique_ptr<Target> make_engine_target(Model model, EngineOptions options, Api api,
                                           const std::atomic<bool>& stop);

}  // namespace troupe::bench
