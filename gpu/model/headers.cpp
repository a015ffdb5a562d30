#include "gpu/model/headers.hpp"

#include <stdexcept>
#include <utility>

namespace troupe {
namespace {

constexpr std::string_view is_adapter = "it is a LoRA adapter; use a model that has it merged in";

ModelConfig read_gguf_config(const Checkpoint& checkpoint, std::string_view rope_scaling) {
  if (checkpoint.records().empty()) {
    fail_file(checkpoint.path(), "it holds only a vocabulary; use a GGUF file with weights");
  }
  if (checkpoint.metadata()["general.type"] == "adapter") {
    fail_file(checkpoint.path(), is_adapter);
  }
  try {
    return config_from_gguf(checkpoint.metadata(), checkpoint, rope_scaling);
  } catch (const std::runtime_error& error) {
    // The checkpoint's own errors name their file already.
    if (std::string_view(error.what()).starts_with(checkpoint.path().string())) throw;
    fail_file(checkpoint.path(), error.what());
  }
}

}  // namespace

ModelHeaders read_model_headers(const std::filesystem::path& path, std::string_view rope_scaling) {
  if (find_gguf(path)) {
    Checkpoint checkpoint(path);
    ModelConfig config = read_gguf_config(checkpoint, rope_scaling);
    return {std::move(checkpoint), std::move(config)};
  }
  if (!exists(path / "config.json") && exists(path / "adapter_config.json"))
    fail_file(path, is_adapter);
  // The config goes first: it says best why a model is unsupported.
  ModelConfig config = read_config(path / "config.json", rope_scaling);
  return {Checkpoint(path), std::move(config)};
}

}  // namespace troupe
