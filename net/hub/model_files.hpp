#pragma once

#include <array>
#include <filesystem>
#include <set>
#include <string>
#include <string_view>

#include "net/hub/cache.hpp"

// Which of a repository's files make up a model.
namespace troupe::hub {

inline constexpr std::array required_files{"config.json", "tokenizer.json"};
inline constexpr std::array optional_files{"generation_config.json", "tokenizer_config.json",
                                           "special_tokens_map.json", "chat_template.jinja",
                                           "chat_template.json"};
inline constexpr const char* weights_file = "model.safetensors";  // Wins over an index.
inline constexpr const char* index_file = "model.safetensors.index.json";

/// Whether `name` is safe as one part of a path, and of a URL.
bool is_plain_name(std::string_view name);

/// The shards that an index names. Throws std::runtime_error unless each is a plain name.
std::set<std::string> shard_names(const std::filesystem::path& index);

enum class Wholeness {
  incomplete,
  usable,  // It would load, but the hub may have stop tokens or a template that it lacks.
  whole,
};

Wholeness wholeness(const ModelCache& cache, const std::string& commit);

}  // namespace troupe::hub
