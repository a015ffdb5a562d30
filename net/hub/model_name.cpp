#include "net/hub/model_name.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <stdexcept>

#include "net/hub/model_files.hpp"

namespace troupe::hub {
namespace {

/// NAME or OWNER/NAME. The hub forbids "--", which stands for the slash in the cache.
bool is_hub_id(std::string_view text) {
  return text.find("--") == std::string_view::npos && std::ranges::count(text, '/') <= 1 &&
         is_plain_path(text);
}

}  // namespace

std::optional<HubName> read_hub_name(const std::string& model) {
  if (std::error_code ignored; std::filesystem::exists(model, ignored)) return std::nullopt;
  const std::size_t colon = model.find(':');
  const bool has_tag = colon != std::string::npos;
  HubName name{model.substr(0, colon), has_tag ? model.substr(colon + 1) : ""};
  if (!has_tag && model.ends_with(".gguf")) {
    throw std::runtime_error(fmt::format(
        "there is no file '{}'; check the path, or name a file on the hub as OWNER/NAME:{}", model,
        std::filesystem::path(model).filename().string()));
  }
  if (!is_hub_id(name.id) || (has_tag && !is_plain_path(name.tag))) {
    throw std::runtime_error(
        fmt::format("there is no folder '{}'; name a model's folder, a GGUF file, or a hub id in "
                    "the form OWNER/NAME or OWNER/NAME:Q4_K_M",
                    model));
  }
  return name;
}

}  // namespace troupe::hub
