#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "metrics/clock.hpp"

namespace troupe {

enum class CompileOutcome { compiled, refused, cancelled, failed };

inline constexpr std::array<std::string_view, 4> compile_outcome_names{"compiled", "refused",
                                                                       "cancelled", "failed"};

/// What the preparer did about grammars since its last report, and where it stands.
struct GrammarReport {
  struct Compilation {
    CompileOutcome outcome = CompileOutcome::compiled;
    Duration duration{};
  };

  std::vector<Compilation> compilations;
  int cache_hits = 0;  // Requests whose grammar was compiled, or on its way.

  int waiting_requests = 0;
  std::size_t cache_bytes = 0;
};

}  // namespace troupe
