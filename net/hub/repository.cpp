#include "net/hub/repository.hpp"

#include <fmt/core.h>

#include <charconv>

#include "text/json/parse.hpp"

namespace troupe::hub {
namespace {

constexpr std::size_t max_listing_bytes = 64 << 20;

template <class Attempt>
auto with_retries(const Attempt& attempt) {
  for (Backoff backoff;;) {
    try {
      return attempt();
    } catch (const TransientError& error) {
      backoff.wait(error);
    }
  }
}

std::string bare_etag(std::string etag) {
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  return etag;
}

}  // namespace

Repository::Repository(const Settings& settings, std::string id)
    : settings_(settings), client_(settings), id_(std::move(id)) {
  const std::string text = with_retries([&] { return fetch_listing(); });
  try {
    const json::Value listing = json::parse(text);
    commit_ = listing["sha"].as_string();
    if (!is_hash(commit_)) throw json::Error("its commit is no hash");
    for (const json::Value& file : listing["siblings"].as_array()) {
      files_.insert(file["rfilename"].as_string());
    }
  } catch (const json::Error& error) {
    throw std::runtime_error(
        fmt::format("{} sent no list of the files of {} ({}); check HF_ENDPOINT and the proxy",
                    client_.origin(), id_, error.what()));
  }
}

std::string Repository::fetch_listing() {
  std::string text;
  const auto append = [&](const HttpResponse&, std::string_view bytes) {
    if (text.size() + bytes.size() > max_listing_bytes) {
      throw std::runtime_error("the list of the files of " + id_ +
                               " is longer than 64 MiB; check HF_ENDPOINT");
    }
    text += bytes;
  };
  const std::string url = fmt::format("{}/api/models/{}/revision/main", settings_.endpoint, id_);
  check(client_.get(url, 0, append), "");
  return text;
}

Checksum Repository::checksum(const std::string& file) {
  const HttpResponse response = with_retries([&] { return client_.head(url_of(file)); });
  check(response, file);
  // The plain headers of a redirect describe the redirect itself, or the storage's copy.
  const auto header = [&](const char* linked, const char* plain) {
    return response.header(response.headers.contains(linked) ? linked : plain);
  };
  Checksum checksum{.hash = bare_etag(header("x-linked-etag", "etag")), .size_bytes = -1};
  const std::string size = header("x-linked-size", "content-length");
  std::from_chars(size.data(), size.data() + size.size(), checksum.size_bytes);
  if (!is_hash(checksum.hash) || checksum.size_bytes < 0) {
    throw std::runtime_error(
        fmt::format("{} gave no hash and size for {} of {}; check HF_ENDPOINT and the proxy",
                    client_.origin(), file, id_));
  }
  return checksum;
}

void Repository::read(const std::string& file, std::int64_t first_byte, const BodySink& on_body) {
  check(client_.get(url_of(file), first_byte, on_body), file);
}

std::string Repository::url_of(const std::string& file) const {
  return fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, id_, commit_, file);
}

/// `file` is empty for the listing.
void Repository::check(const HttpResponse& response, const std::string& file) const {
  const long status = response.status;
  if (status < 400) return;
  const std::string& origin = client_.origin();
  const bool has_token = !settings_.token.empty();
  if (response.header("x-error-code") == "GatedRepo") {
    throw std::runtime_error(fmt::format(
        "{0} is gated; accept its terms at {1}/{0}{2}", id_, origin,
        has_token ? " with the account of your HF_TOKEN" : ", then set HF_TOKEN to your token"));
  }
  if (status == 401 && has_token && response.header("x-error-code").empty()) {
    throw std::runtime_error(fmt::format(
        "{0} refused your token; set HF_TOKEN to a new one from {0}/settings/tokens", origin));
  }
  // The hub answers 401 for a missing model too, so as not to reveal private ones.
  if (file.empty() && (status == 401 || status == 404)) {
    throw std::runtime_error(fmt::format(
        "{} is neither a folder nor a model on {}; check the spelling, or set HF_TOKEN to a token "
        "that can read it if it is private",
        id_, origin));
  }
  throw std::runtime_error(fmt::format(
      "{} refused {} (HTTP {}); check the name, HF_ENDPOINT, and that HF_TOKEN can read it", origin,
      file.empty() ? id_ : file + " of " + id_, status));
}

}  // namespace troupe::hub
