#include "net/client/websocket.hpp"

#include <fmt/core.h>

#include <boost/asio/io_context.hpp>
#include <boost/beast/core/buffers_range.hpp>
#include <boost/beast/websocket/stream.hpp>

#include "net/client/sse_reader.hpp"

namespace troupe::client {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;

/// A Channel as Beast's blocking stream: libcurl is often built without WebSocket framing. Faults
/// are thrown through Beast, which is not used again after one.
class ChannelStream {
 public:
  using executor_type = asio::io_context::executor_type;

  explicit ChannelStream(Channel& channel) : channel_(channel) {}

  executor_type get_executor() {
    static asio::io_context never_run;  // Beast wants one for timers that blocking calls never set.
    return never_run.get_executor();
  }

  template <class Buffers>
  std::size_t read_some(const Buffers& buffers, beast::error_code& error) {
    error = {};
    return read_some(buffers);
  }

  template <class Buffers>
  std::size_t read_some(const Buffers& buffers) {
    for (const asio::mutable_buffer part : beast::buffers_range_ref(buffers)) {
      if (part.size() > 0) return channel_.receive({static_cast<char*>(part.data()), part.size()});
    }
    return 0;
  }

  template <class Buffers>
  std::size_t write_some(const Buffers& buffers, beast::error_code& error) {
    error = {};
    return write_some(buffers);
  }

  /// Joins a frame's header and payload, so that they leave in one packet.
  template <class Buffers>
  std::size_t write_some(const Buffers& buffers) {
    std::string bytes(asio::buffer_size(buffers), '\0');
    asio::buffer_copy(asio::buffer(bytes), buffers);
    return bytes.empty() ? 0 : channel_.send(bytes);
  }

  // The channel closes its own socket.
  friend void teardown(beast::role_type, ChannelStream&, beast::error_code& error) { error = {}; }
  friend void beast_close_socket(ChannelStream&) {}

 private:
  Channel& channel_;
};

void check(const beast::error_code& error) {
  if (error == beast::websocket::error::closed) {
    throw std::runtime_error("the server closed the connection");
  }
  if (error) throw std::runtime_error(error.message());
}

}  // namespace

struct WebSocket::Parts {
  explicit Parts(const Endpoint& endpoint) : channel(endpoint), stream(channel) {}

  Channel channel;
  beast::websocket::stream<ChannelStream, false> stream;
};

WebSocket::WebSocket(const Endpoint& endpoint, std::string_view route)
    : parts_(std::make_unique<Parts>(endpoint)) {
  parts_->channel.connect();
  auto& stream = parts_->stream;
  stream.auto_fragment(false);
  stream.read_message_max(max_event_bytes);
  stream.set_option(beast::websocket::stream_base::decorator(
      [key = endpoint.api_key](beast::websocket::request_type& request) {
        request.set(beast::http::field::user_agent, "troupe/" TROUPE_VERSION);
        if (!key.empty()) request.set(beast::http::field::authorization, "Bearer " + key);
      }));
  beast::websocket::response_type reply;
  beast::error_code error;
  const std::string path = endpoint.address.base_path + std::string(route);
  stream.handshake(reply, endpoint.address.authority, path, error);
  if (error == beast::websocket::error::upgrade_declined) {
    throw std::runtime_error(
        fmt::format("HTTP {} in place of a WebSocket at {}", reply.result_int(), path));
  }
  check(error);
}

WebSocket::~WebSocket() = default;

void WebSocket::write(std::string_view text) {
  beast::error_code error;
  parts_->stream.write(asio::buffer(text.data(), text.size()), error);
  check(error);
}

std::string WebSocket::read() {
  std::string text;
  auto buffer = asio::dynamic_buffer(text);
  beast::error_code error;
  parts_->stream.read(buffer, error);
  check(error);
  return text;
}

}  // namespace troupe::client
