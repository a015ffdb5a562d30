#include "net/hub/model_files.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "text/json/parse.hpp"

namespace troupe::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t max_name_bytes = 200;

bool has_template_inside(const fs::path& tokenizer_config) {
  return fs::exists(tokenizer_config) &&
         !json::parse_file(tokenizer_config)["chat_template"].is_null();
}

bool is_plain_name(std::string_view name) {
  const auto is_plain = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
           c == '-' || c == '.';
  };
  return !name.empty() && name.size() <= max_name_bytes && name.front() != '.' &&
         std::ranges::all_of(name, is_plain);
}

}  // namespace

bool is_plain_path(std::string_view path) {
  for (std::size_t slash = 0; (slash = path.find('/')) != std::string_view::npos;) {
    if (!is_plain_name(path.substr(0, slash))) return false;
    path.remove_prefix(slash + 1);
  }
  return is_plain_name(path);
}

std::set<std::string> shard_names(const fs::path& weights) {
  if (weights.extension() != ".json") return {weights.filename()};
  const std::string extension = weights.stem().stem().extension();  // Before ".index.json".
  const json::Value contents = json::parse_file(weights);
  const json::Value& weight_map = contents["weight_map"];
  if (!weight_map.is_object() || weight_map.as_object().empty()) {
    throw std::runtime_error(weights.string() + " has no weight_map; choose another upload");
  }
  std::set<std::string> names;
  for (const auto& [tensor, shard] : weight_map.as_object()) {
    if (!shard.is_string() || !is_plain_name(shard.as_string()) ||
        !shard.as_string().ends_with(extension)) {
      throw std::runtime_error(
          fmt::format("{} puts {} outside the {} files beside it; choose another upload",
                      weights.string(), tensor, extension));
    }
    names.insert(shard.as_string());
  }
  return names;
}

std::set<std::string> require_shards(const std::string& id, const std::set<std::string>& files,
                                     const fs::path& weights) {
  std::set<std::string> shards = shard_names(weights);
  for (const std::string& shard : shards) {
    if (!files.contains(shard)) {
      throw std::runtime_error(
          fmt::format("{} lacks {}, which its index names; choose another upload", id, shard));
    }
  }
  return shards;
}

Wholeness wholeness(const ModelCache& cache, const std::string& commit) {
  const fs::path folder = cache.snapshot(commit);
  const std::set<std::string> files = cache.files(commit);
  const auto has = [&](const std::string& file) { return files.contains(file); };
  const auto is_settled = [&](const std::string& file) {
    return has(file) || cache.is_known_absent(commit, file);
  };
  const std::string weights = first_present(weights_files, files);
  try {
    if (!has(config_file) || first_present(vocabulary_files, files).empty() || weights.empty() ||
        !std::ranges::all_of(shard_names(folder / weights), has)) {
      return Wholeness::incomplete;
    }
    const bool whole = is_settled(vocabulary_files.front()) &&
                       is_settled("generation_config.json") &&
                       is_settled("tokenizer_config.json") &&
                       (is_settled("chat_template.jinja") ||
                        has_template_inside(folder / "tokenizer_config.json"));
    return whole ? Wholeness::whole : Wholeness::usable;
  } catch (const std::runtime_error&) {
    return Wholeness::incomplete;  // A missing or damaged file, which a download replaces.
  }
}

}  // namespace troupe::hub
