#pragma once

#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "text/template/value.hpp"

namespace troupe::jinja {

/// The variables of the template, a loop's pass, a macro's call or a block. Only the code that runs
/// in it owns it; a macro defined there refers to it weakly, or the two would keep each other
/// alive.
struct Scope : std::enable_shared_from_this<Scope> {
  const Scope* outer = nullptr;
  std::vector<std::pair<std::string_view, Value>> variables;  // The template owns the names.

  static std::shared_ptr<Scope> inside(const Scope* outer) {
    auto scope = std::make_shared<Scope>();
    scope->outer = outer;
    return scope;
  }

  /// Null when neither this scope nor one around it has the variable.
  const Value* find(std::string_view name) const {
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer) {
      if (scope->variables.size() > 16) Budget::spend(scope->variables.size() / 16);
      for (const auto& [key, value] : scope->variables) {
        if (key == name) return &value;
      }
    }
    return nullptr;
  }

  void set(std::string_view name, Value value) {
    Budget::spend(1 + variables.size() / 16);
    for (auto& [key, present] : variables) {
      if (key == name) {
        present = std::move(value);
        return;
      }
    }
    variables.emplace_back(name, std::move(value));
  }
};

}  // namespace troupe::jinja
