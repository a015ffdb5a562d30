#pragma once

#include <boost/asio/awaitable.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <functional>
#include <memory>
#include <unordered_set>

#include "net/router.hpp"
#include "net/services.hpp"

namespace troupe::net {

namespace asio = boost::asio;
using ErrorCode = boost::system::error_code;
using Socket = asio::ip::tcp::socket;

class Connection;

/// What exists while the server runs.
struct Site {
  Site(Engine& engine, const ServerOptions& options, Post post);

  Services services;
  Router router{services};
  std::unordered_set<Connection*> connections;  // Each enters and leaves by itself.
  std::function<void()> on_last_connection_closed;
};

/// A condition variable for one coroutine. A notice that comes while it is not waiting is lost, so
/// it checks its condition before each wait.
class Wakeup {
 public:
  explicit Wakeup(const asio::any_io_executor& executor) : timer_(executor) {}

  void notify() { timer_.cancel(); }
  /// False when the time ran out.
  asio::awaitable<bool> wait(Duration timeout = Duration::max());

 private:
  asio::steady_timer timer_;
};

/// A client's socket. Its coroutines own it, so it lives until the last of them has returned, and
/// none of these calls destroys it.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  virtual ~Connection();
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  /// The server is stopping: close once the work under way has ended.
  virtual void drain() = 0;
  /// End that work now, and tell the client why.
  virtual void fail(const api::Error& error) = 0;
  /// Close the socket, and make every coroutine return.
  virtual void close() = 0;

 protected:
  Connection(Site& site, const asio::any_io_executor& executor, Transport transport);

  Site& site() const { return site_; }
  const ServerOptions& options() const { return site_.services.options; }

  /// Runs one of this connection's coroutines. An exception closes this connection only.
  void spawn(asio::awaitable<void> task);

  void set_transport(Transport transport);

  /// Replaces the deadline, at which the connection is closed.
  void close_after(Duration timeout);
  void clear_deadline() { deadline_ = TimePoint::max(); }

 private:
  void arm_timer();

  Site& site_;
  Transport transport_;
  // The deadline moves with every write; the timer is set again only when it would fire too late.
  TimePoint deadline_ = TimePoint::max();
  asio::steady_timer timer_;
};

void serve_http(Site& site, Socket socket);

}  // namespace troupe::net
