#include "net/connection.hpp"

#include <spdlog/spdlog.h>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace troupe::net {

Site::Site(Engine& engine, const ServerOptions& options, Post post)
    : services{.engine = engine,
               .options = options,
               .post = std::move(post),
               .responses = {options.max_stored_responses, options.max_stored_bytes}} {}

asio::awaitable<bool> Wakeup::wait(Duration timeout) {
  ErrorCode error;
  timer_.expires_after(timeout);
  co_await timer_.async_wait(asio::redirect_error(asio::use_awaitable, error));
  co_return error == asio::error::operation_aborted;
}

Connection::Connection(Site& site, const asio::any_io_executor& executor, Transport transport)
    : site_(site), transport_(transport), timer_(executor, TimePoint::max()) {
  site_.connections.insert(this);
  site_.services.engine.count_connection(transport_, +1);
}

Connection::~Connection() {
  site_.services.engine.count_connection(transport_, -1);
  site_.connections.erase(this);
  if (site_.connections.empty()) site_.on_last_connection_closed();
}

void Connection::spawn(asio::awaitable<void> task) {
  auto on_return = [self = shared_from_this()](const std::exception_ptr& thrown) {
    try {
      if (thrown) std::rethrow_exception(thrown);
    } catch (const std::exception& error) {
      spdlog::error("Closing a connection: {}", error.what());
      self->close();
    }
  };
  asio::co_spawn(timer_.get_executor(), std::move(task), std::move(on_return));
}

void Connection::set_transport(Transport transport) {
  if (transport == transport_) return;
  site_.services.engine.count_connection(std::exchange(transport_, transport), -1);
  site_.services.engine.count_connection(transport_, +1);
}

void Connection::close_after(Duration timeout) {
  deadline_ = std::chrono::steady_clock::now() + timeout;
  if (deadline_ < timer_.expiry()) arm_timer();
}

void Connection::arm_timer() {
  timer_.expires_at(deadline_);
  if (deadline_ == TimePoint::max()) return;
  timer_.async_wait([weak = weak_from_this()](ErrorCode error) {
    const auto self = weak.lock();
    if (error || !self) return;
    if (std::chrono::steady_clock::now() >= self->deadline_) {
      self->close();
    } else {
      self->arm_timer();
    }
  });
}

}  // namespace troupe::net
