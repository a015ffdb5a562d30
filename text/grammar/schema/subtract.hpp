#pragma once

#include <functional>

#include "text/grammar/schema/shapes.hpp"

namespace troupe::grammar {

/// True only for a condition that no value satisfies; may be false when it cannot tell.
using EmptinessTest = std::function<bool(ConditionId)>;

/// Takes every one of `others`, which are of the opposite bound, from `shapes`.
Shapes subtract(Shapes shapes, std::span<const Shapes* const> others, const ShapeContext& context,
                const EmptinessTest& is_empty);

bool surely_empty(const ArrayShape& array, Conditions& conditions, const EmptinessTest& is_empty);
bool surely_empty(const ObjectShape& object, const EmptinessTest& is_empty);

}  // namespace troupe::grammar
