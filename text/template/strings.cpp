#include "text/template/strings.hpp"

#include <algorithm>
#include <cstring>

#include "text/template/access.hpp"
#include "text/template/characters.hpp"

namespace troupe::jinja {
namespace {

void add_piece(Items& pieces, Text piece) {
  check_list_size(pieces.size() + 1);
  pieces.emplace_back(std::move(piece));
}

/// How many bytes from one end of `bytes` hold characters that `matches`.
template <class Predicate>
std::size_t run_size(std::string_view bytes, Side from, Predicate matches) {
  std::size_t size = 0;
  while (size < bytes.size()) {
    const Character next = from == Side::left ? character_at(bytes, size)
                                              : character_before(bytes, bytes.size() - size);
    if (!matches(next.code)) break;
    size += next.size;
  }
  Budget::spend_on_scan(size);
  return size;
}

/// Removes that many bytes from one end of `rest`, and returns them.
Text take(Text& rest, Side from, std::size_t size) {
  const std::size_t cut = from == Side::left ? size : rest.size() - size;
  Text left = rest.slice(0, cut);
  Text right = rest.slice(cut);
  rest = from == Side::left ? right : left;
  return from == Side::left ? left : right;
}

Items split_at_spaces(Text rest, std::int64_t limit, Side from) {
  Items pieces;
  for (;; --limit) {
    take(rest, from, run_size(rest.view(), from, is_space));
    if (rest.empty()) return pieces;
    const auto in_word = [&](char32_t code) { return limit == 0 || !is_space(code); };
    add_piece(pieces, take(rest, from, run_size(rest.view(), from, in_word)));
  }
}

Items split_at(Text rest, std::string_view separator, std::int64_t limit, Side from) {
  if (separator.empty()) fail("cannot split at an empty separator");
  Items pieces;
  for (; limit != 0; --limit) {
    const std::size_t place =
        from == Side::left ? find(rest.view(), separator) : find_last(rest.view(), separator);
    if (place == std::string_view::npos) break;
    add_piece(pieces, take(rest, from,
                           from == Side::left ? place : rest.size() - place - separator.size()));
    take(rest, from, separator.size());
  }
  add_piece(pieces, rest);
  return pieces;
}

Text in_case(const Text& text, Case wanted) {
  return text.rewritten([&](std::string& out, char32_t, std::size_t offset) {
    append_in_case(out, text.view(), offset, wanted);
  });
}

}  // namespace

std::size_t find(std::string_view text, std::string_view part, std::size_t from) {
  if (part.empty()) return from;
  // Unlike string_view::find, memmem is linear for every input.
  const void* match = memmem(text.data() + from, text.size() - from, part.data(), part.size());
  const std::size_t place =
      match == nullptr ? std::string_view::npos : static_cast<const char*>(match) - text.data();
  Budget::spend_on_scan((std::min(place, text.size()) - from + part.size()) / 16);
  return place;
}

std::size_t find_last(std::string_view text, std::string_view part) {
  if (part.size() > text.size()) return std::string_view::npos;
  for (std::size_t place = text.size() - part.size() + 1; place-- > 0;) {
    if (place % 16 == 0) Budget::spend_on_copy(16 * part.size());
    if (text.substr(place, part.size()) == part) return place;
  }
  return std::string_view::npos;
}

Text strip(const Text& text, const Value& characters, Side side) {
  const std::string_view listed = characters.is_none() ? "" : characters.as_text().view();
  const auto is_stripped = [&](char32_t code) {
    if (characters.is_none()) return is_space(code);
    std::string bytes;
    append_character(bytes, code);
    return find(listed, bytes) != std::string_view::npos;
  };
  Text rest = text;
  for (const Side end : {Side::left, Side::right}) {
    if (side == end || side == Side::both) take(rest, end, run_size(rest.view(), end, is_stripped));
  }
  return rest;
}

Items split(const Text& text, const Value& separator, std::int64_t limit, Side from) {
  limit = std::max<std::int64_t>(limit, -1);
  Items pieces = separator.is_none() ? split_at_spaces(text, limit, from)
                                     : split_at(text, separator.as_text().view(), limit, from);
  if (from == Side::right) std::ranges::reverse(pieces);
  return pieces;
}

Items split_lines(const Text& text, bool keep_ends) {
  Items lines;
  for (Text rest = text; !rest.empty();) {
    const std::size_t size =
        run_size(rest.view(), Side::left, [](char32_t code) { return !is_line_break(code); });
    const std::string_view after = rest.view().substr(size);
    const std::size_t end_size = after.empty()               ? 0
                                 : after.starts_with("\r\n") ? 2
                                                             : character_at(after, 0).size;
    const Text line = take(rest, Side::left, size + end_size);
    add_piece(lines, keep_ends ? line : line.slice(0, size));
  }
  return lines;
}

Text replace(const Text& text, const Text& old_part, const Text& new_part, std::int64_t limit) {
  Text result;
  std::size_t copied = 0;
  std::size_t from = 0;
  for (limit = std::max<std::int64_t>(limit, -1); limit != 0; --limit) {
    const std::size_t place = find(text.view(), old_part.view(), from);
    if (place == std::string_view::npos) break;
    result.append(text.slice(copied, place));
    result.append(new_part);
    from = copied = place + old_part.size();
    if (old_part.empty()) {  // It matches between any two characters, and at both ends.
      if (place == text.size()) break;
      from += character_at(text.view(), place).size;
    }
  }
  result.append(text.slice(copied));
  return result;
}

Text repeat(const Text& text, std::int64_t times) {
  const std::size_t size = text.size() * std::clamp<std::int64_t>(times, 0, max_text_bytes + 1);
  check_text_size(size);
  Text result;
  if (size > 0) result.append(text);
  while (result.size() < size) {
    result.append(result.slice(0, std::min(result.size(), size - result.size())));
  }
  return result;
}

Text pad(const Text& text, std::int64_t width, const Text& fill, Side side) {
  if (fill.length() != 1) fail("the fill must be one character");
  if (width <= length(text)) return text;
  const std::int64_t missing = width - length(text);
  const std::int64_t centred = missing / 2 + (missing & width & 1);
  const std::int64_t before = side == Side::left ? missing : side == Side::right ? 0 : centred;
  Text result = repeat(fill, before);
  result.append(text);
  result.append(repeat(fill, missing - before));
  return result;
}

Text lower(const Text& text) {
  return in_case(text, Case::lower);
}

Text upper(const Text& text) {
  return in_case(text, Case::upper);
}

Text capitalize(const Text& text) {
  return title(text, [](char32_t) { return false; });
}

Text title(const Text& text, bool (*ends_word)(char32_t)) {
  bool starts_word = true;
  return text.rewritten([&](std::string& out, char32_t code, std::size_t offset) {
    append_in_case(out, text.view(), offset, starts_word ? Case::title : Case::lower);
    starts_word = ends_word(code);
  });
}

Text escape_html(const Text& text) {
  if (text.is_markup()) return text;
  const auto write = [](std::string& out, char32_t code, std::size_t) {
    constexpr const char* entities[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
    if (const std::size_t place = std::u32string_view(U"&<>'\"").find(code);
        place != std::string_view::npos) {
      out += entities[place];
    } else {
      append_character(out, code);
    }
  };
  return text.rewritten(write).as_markup();
}

}  // namespace troupe::jinja
