#pragma once

#include "text/grammar/strings/automaton.hpp"

// Each keeps the texts, and gives up on an automaton that would cost many times its own size.

namespace troupe::grammar {

/// Merges the states that behave alike, which makes a deterministic automaton minimal.
AutomatonPtr merge_states(const AutomatonPtr& automaton, CompileBudget& budget);

/// The minimal deterministic automaton; failing that, `merge_states`.
AutomatonPtr simplify(const AutomatonPtr& automaton, CompileBudget& budget);

}  // namespace troupe::grammar
