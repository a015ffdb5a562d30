#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace troupe::hub {

struct Progress {
  std::string_view file;
  std::int64_t done_bytes = 0;
  std::int64_t total_bytes = 0;
};

using ProgressSink = std::function<void(const Progress&)>;

enum class Refresh {
  if_missing,  // A whole cached copy is used without asking the hub.
  always,      // Fetches the newest commit, and replaces cached files that are damaged.
};

/// The folder that holds `model`: a local folder, or a hub id, downloaded into the standard
/// Hugging Face cache. Throws std::runtime_error with one line: the cause, and the remedy.
std::filesystem::path resolve_model(const std::string& model, Refresh refresh,
                                    const ProgressSink& on_progress);

}  // namespace troupe::hub
