#pragma once

#include <chrono>
#include <filesystem>
#include <string>

namespace troupe::hub {

/// What the environment says, with the variables and precedence of huggingface_hub.
struct Settings {
  std::filesystem::path cache_folder;
  std::string endpoint;  // Without a final slash.
  std::string token;
  std::string ca_file;
  std::string ca_folder;
  std::string http_proxy;  // Only from HTTP_PROXY: libcurl reads the other proxy variables itself.
  std::chrono::seconds stall_timeout{30};
  bool offline = false;
};

Settings settings_from_environment();

}  // namespace troupe::hub
