#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "text/token.hpp"

namespace troupe::jinja {

enum class Origin { model, client };

/// Valid UTF-8 that knows which of its bytes the client wrote. It is a view into a shared buffer
/// that only grows: copies and slices are free, and a chain of appends takes linear time.
class Text {
 public:
  Text() = default;
  explicit Text(std::string_view bytes, Origin origin = Origin::model);

  /// Valid until something is appended to this text, or to a copy or slice of it.
  std::string_view view() const;
  std::size_t size() const { return end_ - begin_; }
  bool empty() const { return end_ == begin_; }
  std::vector<ByteRange> client_ranges() const;

  /// In characters.
  std::size_t length() const;
  /// The byte at which a character starts; size() from length() on.
  std::size_t offset_of(std::size_t character) const;

  /// The bytes [begin, end), which start and end between characters.
  Text slice(std::size_t begin, std::size_t end) const;
  Text slice(std::size_t begin) const { return slice(begin, size()); }

  /// `bytes` lies outside this text's buffer.
  void append(std::string_view bytes, Origin origin = Origin::model);
  void append(const Text& other);

  /// Replaces each character with what `write` appends, which takes the character's origin.
  using Rewriter = std::function<void(std::string& out, char32_t code, std::size_t offset)>;
  Text rewritten(const Rewriter& write) const;

  /// Set by the filters `safe` and `escape`. Jinja HTML-escapes whatever `+` joins to such a text.
  bool is_markup() const { return is_markup_; }
  Text as_markup(bool is_markup = true) const;

 private:
  struct Buffer;
  Buffer& room_for(std::size_t bytes);

  std::shared_ptr<Buffer> buffer_;
  std::uint32_t begin_ = 0;
  std::uint32_t end_ = 0;
  bool is_markup_ = false;
};

}  // namespace troupe::jinja
