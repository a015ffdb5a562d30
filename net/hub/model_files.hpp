#pragma once

#include <array>
#include <filesystem>
#include <set>
#include <string>
#include <string_view>

#include "net/hub/cache.hpp"

// Which of a repository's files make up a model that has a config.json.
namespace troupe::hub {

inline constexpr const char* config_file = "config.json";
inline constexpr std::array optional_files{"generation_config.json", "tokenizer_config.json",
                                           "special_tokens_map.json", "chat_template.jinja",
                                           "chat_template.json"};
inline constexpr std::string_view templates_folder = "additional_chat_templates/";

// Of each list, the loader reads the first that exists.
inline constexpr std::array vocabulary_files{"tokenizer.json", "tokenizer.model", "vocab.json"};
inline constexpr std::array weights_files{"model.safetensors", "model.safetensors.index.json",
                                          "pytorch_model.bin", "pytorch_model.bin.index.json"};

/// The first of `names` that is among `files`, or an empty string.
template <class Names>
std::string first_present(const Names& names, const std::set<std::string>& files) {
  for (const char* name : names) {
    if (files.contains(name)) return name;
  }
  return "";
}

/// Whether each part of `path` is safe in a path and in a URL.
bool is_plain_path(std::string_view path);

/// The files that hold the tensors of one of `weights_files`: itself, or the shards of an index,
/// which is read. Throws std::runtime_error unless each is a plain name.
std::set<std::string> shard_names(const std::filesystem::path& weights);

/// As `shard_names`, but also throws for a shard that is not among the repository's `files`.
std::set<std::string> require_shards(const std::string& id, const std::set<std::string>& files,
                                     const std::filesystem::path& weights);

enum class Wholeness {
  incomplete,
  usable,  // It would load, but the hub may have stop tokens or a template that it lacks.
  whole,
};

Wholeness wholeness(const ModelCache& cache, const std::string& commit);

}  // namespace troupe::hub
