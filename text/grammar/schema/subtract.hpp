#pragma once

#include <functional>

#include "text/grammar/schema/shapes.hpp"

namespace troupe::grammar {

/// True only for a condition that no value satisfies; may be false when it cannot tell.
using EmptinessTest = std::function<bool(ConditionId)>;

/// The most ways to fail other shapes that are kept for one array or object shape.
inline constexpr std::size_t max_ways_to_fail = 64;

/// Takes every one of `others`, which are of the opposite bound, from `shapes`.
Shapes subtract(Shapes shapes, std::span<const Shapes* const> others, const ShapeContext& context,
                const EmptinessTest& is_empty);

bool surely_empty(const ArrayShape& array, Conditions& conditions, const EmptinessTest& is_empty);
bool surely_empty(const ObjectShape& object, const EmptinessTest& is_empty);

}  // namespace troupe::grammar
