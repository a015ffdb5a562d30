#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <utility>
#include <vector>

namespace troupe::net {

/// What waits to be written to a socket. The engine's credit bounds it: a token is acknowledged
/// only once all that came before it has been written.
class Outbox {
 public:
  struct Piece {
    std::string bytes;  // May be empty, to keep an acknowledgement in its place.
    std::function<void()> on_written;
  };

  /// `wake` tells the writer of a new piece, or of the end.
  explicit Outbox(std::function<void()> wake) : wake_(std::move(wake)) {}

  void push(std::string bytes, std::function<void()> on_written = {}) {
    bytes_ += bytes.size();
    pieces_.push_back({std::move(bytes), std::move(on_written)});
    wake_();
  }

  /// Nothing more will come.
  void end() {
    ended_ = true;
    wake_();
  }

  std::vector<Piece> take() {
    bytes_ = 0;
    return std::exchange(pieces_, {});
  }

  bool empty() const { return pieces_.empty(); }
  bool ended() const { return ended_; }
  std::size_t bytes() const { return bytes_; }

 private:
  std::function<void()> wake_;
  std::vector<Piece> pieces_;
  std::size_t bytes_ = 0;
  bool ended_ = false;
};

}  // namespace troupe::net
