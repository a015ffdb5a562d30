#include "text/template/text.hpp"

#include <algorithm>
#include <span>

#include "text/template/characters.hpp"
#include "text/template/limits.hpp"
#include "text/utf8.hpp"

namespace troupe::jinja {

struct Text::Buffer {
  std::string bytes;
  std::vector<ByteRange> client;  // Sorted, and no two touch.
  bool is_ascii = true;           // Lets characters be counted and indexed without a scan.
  Reservation memory;

  std::span<const ByteRange> client_within(std::size_t begin, std::size_t end) const {
    const auto ends_before = [&](ByteRange range) { return range.end <= begin; };
    const auto starts_inside = [&](ByteRange range) { return range.begin < end; };
    const auto first = std::partition_point(client.begin(), client.end(), ends_before);
    return {first, std::partition_point(first, client.end(), starts_inside)};
  }

  void mark_client(std::size_t begin, std::size_t end) {
    if (!client.empty() && client.back().end == begin) {
      client.back().end = end;
    } else {
      client.push_back({begin, end});
    }
  }

  /// `source` is another buffer, and the range is not empty.
  void copy(const Buffer& source, std::size_t begin, std::size_t end) {
    const std::span<const ByteRange> ranges = source.client_within(begin, end);
    Budget::spend_on_copy(end - begin + 2 * ranges.size_bytes());
    memory.grow(end - begin + ranges.size_bytes());
    for (const ByteRange range : ranges) {
      mark_client(bytes.size() + std::max(range.begin, begin) - begin,
                  bytes.size() + std::min(range.end, end) - begin);
    }
    bytes.append(source.bytes, begin, end - begin);
    is_ascii = is_ascii && source.is_ascii;
  }
};

Text::Text(std::string_view bytes, Origin origin) {
  append(bytes, origin);
}

std::string_view Text::view() const {
  return empty() ? "" : std::string_view(buffer_->bytes.data() + begin_, size());
}

std::vector<ByteRange> Text::client_ranges() const {
  std::vector<ByteRange> ranges;
  if (empty()) return ranges;
  for (const ByteRange range : buffer_->client_within(begin_, end_)) {
    ranges.push_back({std::max<std::size_t>(range.begin, begin_) - begin_,
                      std::min<std::size_t>(range.end, end_) - begin_});
  }
  return ranges;
}

std::size_t Text::length() const {
  if (empty() || buffer_->is_ascii) return size();
  Budget::spend_on_scan(size() / 8);
  return utf8::length(view());
}

std::size_t Text::offset_of(std::size_t character) const {
  if (character >= size()) return size();
  if (buffer_->is_ascii) return character;
  const std::string_view bytes = view();
  std::size_t offset = 0;
  for (; offset < bytes.size(); ++offset) {
    if (starts_character(bytes[offset]) && character-- == 0) break;
  }
  Budget::spend_on_scan(offset / 8);
  return offset;
}

Text Text::slice(std::size_t begin, std::size_t end) const {
  Text part = *this;
  part.begin_ = begin_ + begin;
  part.end_ = begin_ + end;
  return part;
}

Text::Buffer& Text::room_for(std::size_t bytes) {
  check_text_size(size() + bytes);
  // Bytes added past the end of every view change no other text.
  if (empty() || end_ != buffer_->bytes.size() || !buffer_->memory.is_current()) {
    auto fresh = std::make_shared<Buffer>();
    fresh->memory.grow(sizeof(Buffer));
    if (!empty()) fresh->copy(*buffer_, begin_, end_);
    buffer_ = std::move(fresh);
    end_ -= begin_;
    begin_ = 0;
  }
  return *buffer_;
}

void Text::append(std::string_view bytes, Origin origin) {
  if (bytes.empty()) return;
  Buffer& buffer = room_for(bytes.size());
  Budget::spend_on_scan(bytes.size() / 8);
  buffer.memory.grow(bytes.size() + (origin == Origin::client ? sizeof(ByteRange) : 0));
  if (origin == Origin::client) buffer.mark_client(end_, end_ + bytes.size());
  buffer.bytes += bytes;
  buffer.is_ascii = buffer.is_ascii && std::ranges::all_of(bytes, starts_character);
  end_ = buffer.bytes.size();
}

void Text::append(const Text& other) {
  if (other.empty()) return;
  Buffer& buffer = room_for(other.size());
  if (&buffer == other.buffer_.get()) {
    Buffer apart;
    apart.copy(buffer, other.begin_, other.end_);
    buffer.copy(apart, 0, apart.bytes.size());
  } else {
    buffer.copy(*other.buffer_, other.begin_, other.end_);
  }
  end_ = buffer.bytes.size();
}

Text Text::rewritten(const Rewriter& write) const {
  Budget::spend_on_scan(size());
  const std::string_view bytes = view();
  Text result;
  std::size_t offset = 0;
  const auto rewrite_until = [&](std::size_t end, Origin origin) {
    std::string run;
    while (offset < end) {
      const Character next = character_at(bytes, offset);
      write(run, next.code, offset);
      check_text_size(run.size());
      offset += next.size;
    }
    result.append(run, origin);
  };
  for (const ByteRange range : client_ranges()) {
    rewrite_until(range.begin, Origin::model);
    rewrite_until(range.end, Origin::client);
  }
  rewrite_until(size(), Origin::model);
  return result.as_markup(is_markup_);
}

Text Text::as_markup(bool is_markup) const {
  Text copy = *this;
  copy.is_markup_ = is_markup;
  return copy;
}

}  // namespace troupe::jinja
