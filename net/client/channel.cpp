#include "net/client/channel.hpp"

#include <curl/curl.h>
#include <fmt/core.h>
#include <poll.h>

#include <cstdlib>
#include <exception>

namespace troupe::client {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t max_kept_bytes = 1 << 20;
constexpr int stop_check_ms = 250;

void check_patience(const Endpoint& endpoint, Clock::time_point last_activity) {
  if (endpoint.stop != nullptr && *endpoint.stop) throw GaveUp("interrupted");
  if (Clock::now() - last_activity > endpoint.timeout) {
    throw GaveUp(fmt::format("nothing came for {} s", endpoint.timeout.count()));
  }
}

/// Leaves out libcurl's details, which differ from one failure to the next of the same kind.
void check(CURLcode code) {
  if (code == CURLE_OK) return;
  if (code == CURLE_COULDNT_CONNECT) throw std::runtime_error("cannot connect");
  if (code == CURLE_PARTIAL_FILE || code == CURLE_RECV_ERROR || code == CURLE_SEND_ERROR ||
      code == CURLE_GOT_NOTHING) {
    throw std::runtime_error("the server closed the connection");
  }
  if (code == CURLE_PEER_FAILED_VERIFICATION) {
    throw std::runtime_error("the certificate is not trusted; name its CA in SSL_CERT_FILE");
  }
  throw std::runtime_error(curl_easy_strerror(code));
}

}  // namespace

/// One exchange, as libcurl's callbacks see it. No exception may cross them.
struct Channel::Transfer {
  const Channel& channel;
  const BodySink& on_body;
  Clock::time_point last_activity = Clock::now();
  HttpReply reply;
  std::exception_ptr failure;

  static std::size_t on_data(char* bytes, std::size_t, std::size_t size, void* context) {
    auto& self = *static_cast<Transfer*>(context);
    HttpReply& reply = self.reply;
    curl_easy_getinfo(self.channel.curl_.get(), CURLINFO_RESPONSE_CODE, &reply.status);
    try {
      if (self.on_body && reply.status / 100 == 2) {
        self.on_body({bytes, size});
      } else if (reply.body.size() == max_kept_bytes) {
        throw std::runtime_error(fmt::format("HTTP {} with more than 1 MiB", reply.status));
      }
      reply.body.append(bytes, std::min(size, max_kept_bytes - reply.body.size()));
    } catch (...) {
      self.failure = std::current_exception();
      return 0;
    }
    self.last_activity = Clock::now();
    return size;
  }

  static int on_tick(void* context, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    auto& self = *static_cast<Transfer*>(context);
    try {
      check_patience(self.channel.endpoint_, self.last_activity);
      return 0;
    } catch (...) {
      self.failure = std::current_exception();
      return 1;
    }
  }
};

Channel::Channel(const Endpoint& endpoint)
    : endpoint_(endpoint), curl_(curl_easy_init(), curl_easy_cleanup) {
  CURL* curl = curl_.get();
  if (curl == nullptr) throw std::runtime_error("libcurl did not start");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "troupe/" TROUPE_VERSION);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &Transfer::on_data);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, &Transfer::on_tick);
  if (endpoint.address.is_loopback) curl_easy_setopt(curl, CURLOPT_PROXY, "");
  if (const char* file = std::getenv("SSL_CERT_FILE"); file != nullptr && *file != '\0') {
    curl_easy_setopt(curl, CURLOPT_CAINFO, file);
  }
}

HttpReply Channel::get(std::string_view route) {
  curl_easy_setopt(curl_.get(), CURLOPT_HTTPGET, 1L);
  return perform(route, nullptr);
}

HttpReply Channel::post(std::string_view route, const std::string& body, const BodySink& on_body) {
  curl_easy_setopt(curl_.get(), CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body.size()));
  curl_easy_setopt(curl_.get(), CURLOPT_POSTFIELDS, body.data());
  return perform(route, on_body);
}

HttpReply Channel::perform(std::string_view route, const BodySink& on_body) {
  // With "Expect: 100-continue", a long prompt would wait a round trip.
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      curl_slist_append(nullptr, "Expect:"), curl_slist_free_all);
  if (on_body) curl_slist_append(headers.get(), "Content-Type: application/json");
  if (!endpoint_.api_key.empty()) {
    curl_slist_append(headers.get(), ("Authorization: Bearer " + endpoint_.api_key).c_str());
  }
  Transfer transfer{*this, on_body};
  CURL* curl = curl_.get();
  curl_easy_setopt(curl, CURLOPT_URL, endpoint_.address.base_url().append(route).c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  const CURLcode code = curl_easy_perform(curl);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 1L);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, nullptr);

  if (transfer.failure) std::rethrow_exception(transfer.failure);
  check(code);
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &transfer.reply.status);
  return std::move(transfer.reply);
}

void Channel::connect() {
  curl_easy_setopt(curl_.get(), CURLOPT_CONNECT_ONLY, 1L);
  curl_easy_setopt(curl_.get(), CURLOPT_HTTPPROXYTUNNEL, 1L);
  perform("", nullptr);
}

std::size_t Channel::send(std::span<const char> bytes) {
  std::size_t sent = 0;
  CURLcode code = CURLE_OK;
  while ((code = curl_easy_send(curl_.get(), bytes.data(), bytes.size(), &sent)) == CURLE_AGAIN) {
    wait_for(POLLOUT);
  }
  // libcurl gives this code once it has noticed that the socket is closed.
  check(code == CURLE_UNSUPPORTED_PROTOCOL ? CURLE_SEND_ERROR : code);
  return sent;
}

std::size_t Channel::receive(std::span<char> bytes) {
  std::size_t size = 0;
  check_patience(endpoint_, Clock::now());
  while (curl_easy_recv(curl_.get(), bytes.data(), bytes.size(), &size) == CURLE_AGAIN) {
    wait_for(POLLIN);
  }
  if (size == 0) check(CURLE_RECV_ERROR);
  return size;
}

void Channel::wait_for(short poll_event) const {
  pollfd watched{.events = poll_event};
  curl_easy_getinfo(curl_.get(), CURLINFO_ACTIVESOCKET, &watched.fd);
  const Clock::time_point start = Clock::now();
  while (poll(&watched, 1, stop_check_ms) <= 0) check_patience(endpoint_, start);
}

}  // namespace troupe::client
