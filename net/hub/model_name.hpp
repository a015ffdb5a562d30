#pragma once

#include <optional>
#include <string>

namespace troupe::hub {

/// OWNER/NAME or OWNER/NAME:TAG.
struct HubName {
  std::string id;
  std::string tag;  // Picks a GGUF file.
};

/// None for a file or folder that exists. Throws std::runtime_error for what is neither.
std::optional<HubName> read_hub_name(const std::string& model);

}  // namespace troupe::hub
