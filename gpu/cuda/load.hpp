#pragma once

#include <functional>
#include <memory>

#include "gpu/load_backend.hpp"
#include "gpu/model/headers.hpp"

namespace troupe::cuda {

/// Throws Unusable when the CPU could serve instead, and std::runtime_error for what the user has
/// to change.
///
/// A program that is not linked to the back end gets the definition in absent.cpp.
std::unique_ptr<Backend> load_backend(const ModelHeaders& model, const BackendOptions& options,
                                      const std::function<void()>& before_weights);

}  // namespace troupe::cuda
