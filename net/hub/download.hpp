#pragma once

#include <string>

#include "net/hub/cache.hpp"
#include "net/hub/repository.hpp"
#include "net/hub/resolve_model.hpp"

namespace troupe::hub {

/// Ends with a verified `file` in the snapshot of the repository's commit. Downloads only the bytes
/// that the cache lacks, and waits for another process that is at work on the same file.
void download(Repository& repository, const ModelCache& cache, const std::string& file,
              const ProgressSink& on_progress);

}  // namespace troupe::hub
