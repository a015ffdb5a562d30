#include "net/hub/http_client.hpp"

#include <curl/curl.h>
#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <exception>
#include <thread>

namespace troupe::hub {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int max_attempts = 5;
constexpr int max_redirects = 10;
constexpr std::size_t max_ignored_bytes = 1 << 20;  // Of headers and error pages, per response.
constexpr std::chrono::milliseconds first_pause{250};
constexpr std::chrono::seconds max_retry_after{60};

std::string lower_case(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

/// scheme://host, with the port unless it is the scheme's own.
std::string origin_of(const std::string& url) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, CURLU_NO_DEFAULT_PORT);
    const std::string copy = text != nullptr ? text : "";
    curl_free(text);
    return lower_case(copy);
  };
  curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0);
  const std::string scheme = part(CURLUPART_SCHEME);
  if (scheme != "http" && scheme != "https") {
    throw std::runtime_error("the hub's address or redirect is no HTTP URL; check HF_ENDPOINT");
  }
  const std::string port = part(CURLUPART_PORT);
  return scheme + "://" + part(CURLUPART_HOST) + (port.empty() ? "" : ":" + port);
}

[[noreturn]] void throw_network_error(CURLcode code, const std::string& origin,
                                      std::string_view cause) {
  if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
    throw std::runtime_error(
        fmt::format("cannot trust {} ({}); name your network's CA certificates in SSL_CERT_FILE",
                    origin, cause));
  }
  throw TransientError(fmt::format(
      "cannot download from {} ({}); check the network, HTTPS_PROXY and HF_ENDPOINT, and run again",
      origin, cause));
}

}  // namespace

void Backoff::wait(const TransientError& error) {
  if (++failures_ == max_attempts) throw std::runtime_error(error.what());
  std::this_thread::sleep_for(std::max<std::chrono::milliseconds>(
      first_pause * (1 << (failures_ - 1)), std::min(error.retry_after(), max_retry_after)));
}

std::string HttpResponse::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

/// One exchange, as libcurl's callbacks see it. No exception may cross them.
struct HttpClient::Transfer {
  CURL* curl;
  const BodySink* on_body;  // Null for HEAD.
  std::int64_t first_byte;
  Clock::duration stall_timeout;
  Clock::time_point last_activity = Clock::now();
  std::size_t ignored_bytes = 0;
  HttpResponse response;
  std::exception_ptr failure;

  std::size_t ignore(std::size_t size) {
    return (ignored_bytes += size) > max_ignored_bytes ? 0 : size;
  }

  static std::size_t on_header(char* bytes, std::size_t, std::size_t size, void* context) {
    auto& self = *static_cast<Transfer*>(context);
    self.last_activity = Clock::now();
    const std::string_view line(bytes, size);
    if (line.starts_with("HTTP/")) {
      self.response.headers.clear();  // Those of a proxy's or an interim reply.
    } else if (const std::size_t colon = line.find(':'); colon != std::string_view::npos) {
      std::string value(line.substr(colon + 1));
      value.erase(value.find_last_not_of(" \t\r\n") + 1);
      value.erase(0, value.find_first_not_of(" \t"));
      self.response.headers[lower_case(std::string(line.substr(0, colon)))] = value;
    }
    return self.ignore(size);
  }

  static std::size_t on_data(char* bytes, std::size_t, std::size_t size, void* context) {
    auto& self = *static_cast<Transfer*>(context);
    curl_easy_getinfo(self.curl, CURLINFO_RESPONSE_CODE, &self.response.status);
    if (self.response.status / 100 != 2 || self.on_body == nullptr) return self.ignore(size);
    try {
      (*self.on_body)(self.response, {bytes, size});
    } catch (...) {
      self.failure = std::current_exception();
      return 0;
    }
    self.last_activity = Clock::now();
    return size;
  }

  static int on_tick(void* context, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    const auto& self = *static_cast<Transfer*>(context);
    return Clock::now() - self.last_activity > self.stall_timeout ? 1 : 0;
  }
};

HttpClient::HttpClient(const Settings& settings)
    : settings_(settings),
      origin_(origin_of(settings.endpoint)),
      curl_(curl_easy_init(), curl_easy_cleanup) {
  CURL* curl = curl_.get();
  if (curl == nullptr) throw std::runtime_error("libcurl did not start");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "troupe/" TROUPE_VERSION);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 512L * 1024);
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, &Transfer::on_header);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &Transfer::on_data);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, &Transfer::on_tick);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  if (!settings.ca_file.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, settings.ca_file.c_str());
    curl_easy_setopt(curl, CURLOPT_PROXY_CAINFO, settings.ca_file.c_str());
  }
  if (!settings.ca_folder.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAPATH, settings.ca_folder.c_str());
    curl_easy_setopt(curl, CURLOPT_PROXY_CAPATH, settings.ca_folder.c_str());
  }
}

HttpResponse HttpClient::get(const std::string& url, std::int64_t first_byte,
                             const BodySink& on_body) {
  return follow(url, first_byte, &on_body);
}

HttpResponse HttpClient::head(const std::string& url) {
  return follow(url, 0, nullptr);
}

HttpResponse HttpClient::follow(std::string url, std::int64_t first_byte, const BodySink* on_body) {
  bool with_token = !settings_.token.empty();
  std::map<std::string, std::string> linked;
  for (int redirects = 0; redirects <= max_redirects; ++redirects) {
    with_token = with_token && origin_of(url) == origin_;
    Transfer transfer{curl_.get(), on_body, first_byte, settings_.stall_timeout};
    perform(url, with_token, transfer);

    HttpResponse response = std::move(transfer.response);
    for (const char* name : {"x-linked-etag", "x-linked-size"}) {
      if (response.headers.contains(name)) linked.emplace(name, response.header(name));
      if (linked.contains(name)) response.headers[name] = linked[name];
    }
    const char* next = nullptr;
    curl_easy_getinfo(curl_.get(), CURLINFO_REDIRECT_URL, &next);
    if (next == nullptr || (on_body == nullptr && linked.size() == 2)) return response;
    if (url.starts_with("https:") && !origin_of(next).starts_with("https:")) {
      throw std::runtime_error(fmt::format("{} redirects to the unencrypted {}; check HF_ENDPOINT",
                                           origin_, origin_of(next)));
    }
    url = next;
  }
  throw std::runtime_error(origin_ + " redirects in a circle; check HF_ENDPOINT");
}

void HttpClient::perform(const std::string& url, bool with_token, Transfer& transfer) {
  const std::string origin = origin_of(url);
  // Sizes and ranges must be those of the stored bytes.
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      curl_slist_append(nullptr, "Accept-Encoding: identity"), curl_slist_free_all);
  if (with_token) {
    curl_slist_append(headers.get(), ("Authorization: Bearer " + settings_.token).c_str());
  }
  const std::string range = fmt::format("{}-", transfer.first_byte);
  const bool own_proxy = origin.starts_with("http:") && !settings_.http_proxy.empty();
  char detail[CURL_ERROR_SIZE] = "";

  CURL* curl = curl_.get();
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, transfer.on_body != nullptr ? CURLOPT_HTTPGET : CURLOPT_NOBODY, 1L);
  curl_easy_setopt(curl, CURLOPT_RANGE, transfer.first_byte > 0 ? range.c_str() : nullptr);
  curl_easy_setopt(curl, CURLOPT_PROXY, own_proxy ? settings_.http_proxy.c_str() : nullptr);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  const CURLcode code = curl_easy_perform(curl);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, nullptr);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);

  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (code == CURLE_ABORTED_BY_CALLBACK) {
    throw_network_error(code, origin,
                        fmt::format("nothing came for {} s", settings_.stall_timeout.count()));
  }
  if (code != CURLE_OK) {
    throw_network_error(code, origin, *detail != '\0' ? detail : curl_easy_strerror(code));
  }
  long& status = transfer.response.status;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  if (status == 408 || status == 429 || status >= 500) {
    curl_off_t retry_after_seconds = 0;
    curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &retry_after_seconds);
    throw TransientError(fmt::format("{} answered HTTP {}; try again later{}", origin, status,
                                     status == 429 ? ", or set HF_TOKEN for a higher limit" : ""),
                         std::chrono::seconds(retry_after_seconds));
  }
}

}  // namespace troupe::hub
