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

// `model` is a local file or folder, which is returned as it is, or a hub id, which may have a tag
// that picks a GGUF file. Each function returns a folder or a GGUF's first part, and throws
// std::runtime_error with one line: the cause, and the remedy.

/// Downloads into the standard Hugging Face cache.
std::filesystem::path resolve_model(const std::string& model, Refresh refresh,
                                    const ProgressSink& on_progress);

/// Downloads only the tokenizer, unless it is inside a GGUF. A later pull completes the snapshot.
std::filesystem::path resolve_vocabulary(const std::string& model, const ProgressSink& on_progress);

/// Enough to describe the model. Unless it is cached, its headers alone go into `scratch`.
std::filesystem::path resolve_outline(const std::string& model,
                                      const std::filesystem::path& scratch);

}  // namespace troupe::hub
