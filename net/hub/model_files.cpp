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

}  // namespace

bool is_plain_name(std::string_view name) {
  const auto is_plain = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
           c == '-' || c == '.';
  };
  return !name.empty() && name.size() <= max_name_bytes && name.front() != '.' &&
         std::ranges::all_of(name, is_plain);
}

std::set<std::string> shard_names(const fs::path& index) {
  const json::Value contents = json::parse_file(index);
  const json::Value& weight_map = contents["weight_map"];
  if (!weight_map.is_object() || weight_map.as_object().empty()) {
    throw std::runtime_error(index.string() + " has no weight_map; choose another upload");
  }
  std::set<std::string> names;
  for (const auto& [tensor, shard] : weight_map.as_object()) {
    if (!shard.is_string() || !is_plain_name(shard.as_string()) ||
        !shard.as_string().ends_with(".safetensors")) {
      throw std::runtime_error(
          fmt::format("{} puts {} outside the safetensors files beside it; choose another upload",
                      index.string(), tensor));
    }
    names.insert(shard.as_string());
  }
  return names;
}

Wholeness wholeness(const ModelCache& cache, const std::string& commit) {
  const fs::path folder = cache.snapshot(commit);
  const auto has = [&](const std::string& file) { return fs::is_regular_file(folder / file); };
  const auto is_settled = [&](const std::string& file) {
    return has(file) || cache.is_known_absent(commit, file);
  };
  try {
    if (!std::ranges::all_of(required_files, has)) return Wholeness::incomplete;
    if (!has(weights_file) && !std::ranges::all_of(shard_names(folder / index_file), has)) {
      return Wholeness::incomplete;
    }
    const bool whole = is_settled("generation_config.json") &&
                       is_settled("tokenizer_config.json") &&
                       (is_settled("chat_template.jinja") ||
                        has_template_inside(folder / "tokenizer_config.json"));
    return whole ? Wholeness::whole : Wholeness::usable;
  } catch (const std::runtime_error&) {
    return Wholeness::incomplete;  // A missing or damaged file, which a download replaces.
  }
}

}  // namespace troupe::hub
