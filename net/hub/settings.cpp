#include "net/hub/settings.hpp"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <fstream>
#include <stdexcept>

#include "text/utf8.hpp"

namespace troupe::hub {
namespace {

namespace fs = std::filesystem;

constexpr int max_stall_seconds = 86400;

/// The first of the variables that is set and not empty.
std::string variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return {};
}

fs::path home_folder() {
  if (std::string home = variable({"HOME"}); !home.empty()) return home;
  const passwd* user = getpwuid(getuid());
  return user != nullptr ? user->pw_dir : ".";
}

/// Service files and container settings pass `~` on unexpanded.
fs::path path_variable(std::initializer_list<const char*> names, const fs::path& fallback) {
  const std::string value = variable(names);
  if (value.empty()) return fallback;
  if (value == "~") return home_folder();
  return value.starts_with("~/") ? home_folder() / value.substr(2) : fs::path(value);
}

std::string read_token(const fs::path& file) {
  std::string text = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  const std::string source = text.empty() ? file.string() : "HF_TOKEN";
  if (text.empty()) {
    std::ifstream stream(file);
    std::getline(stream, text);
  }
  std::string token(utf8::without_bom(text));
  token.erase(token.find_last_not_of(" \t\r\n") + 1);
  token.erase(0, token.find_first_not_of(" \t\r\n"));
  if (!std::ranges::all_of(token, [](unsigned char c) { return c > ' ' && c < 0x7F; })) {
    throw std::runtime_error(source + " holds more than a token: it should be one word, hf_...");
  }
  return token;
}

bool is_true(std::string text) {
  for (char& c : text) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return text == "1" || text == "ON" || text == "YES" || text == "TRUE";
}

std::string read_endpoint() {
  std::string endpoint = variable({"HF_ENDPOINT"});
  if (endpoint.empty()) return "https://huggingface.co";
  if (!endpoint.starts_with("https://") && !endpoint.starts_with("http://")) {
    throw std::runtime_error("HF_ENDPOINT must start with https:// or http://");
  }
  while (endpoint.ends_with('/')) endpoint.pop_back();
  return endpoint;
}

std::chrono::seconds parse_stall_timeout(const std::string& text) {
  char* end = nullptr;
  const long seconds = std::strtol(text.c_str(), &end, 10);
  if (*end != '\0' || seconds < 1) {
    throw std::runtime_error("HF_HUB_DOWNLOAD_TIMEOUT must be a whole number of seconds, not " +
                             text);
  }
  return std::chrono::seconds(std::min<long>(seconds, max_stall_seconds));
}

}  // namespace

Settings settings_from_environment() {
  const fs::path caches = path_variable({"XDG_CACHE_HOME"}, home_folder() / ".cache");
  const fs::path home = path_variable({"HF_HOME"}, caches / "huggingface");
  Settings settings{.cache_folder = fs::absolute(
                        path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub")),
                    .endpoint = read_endpoint(),
                    .token = read_token(path_variable({"HF_TOKEN_PATH"}, home / "token")),
                    .ca_file = variable({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}),
                    .ca_folder = variable({"SSL_CERT_DIR"}),
                    .http_proxy = variable({"http_proxy"}).empty() ? variable({"HTTP_PROXY"}) : "",
                    .offline = is_true(variable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}))};
  // REQUESTS_CA_BUNDLE may name a folder.
  if (std::error_code ignored; fs::is_directory(settings.ca_file, ignored)) {
    settings.ca_folder = settings.ca_file;
    settings.ca_file.clear();
  }
  if (const std::string timeout = variable({"HF_HUB_DOWNLOAD_TIMEOUT"}); !timeout.empty()) {
    settings.stall_timeout = parse_stall_timeout(timeout);
  }
  return settings;
}

}  // namespace troupe::hub
