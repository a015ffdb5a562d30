#pragma once

#include "text/template/value.hpp"

// Python's string operations. Every byte of a result keeps the origin of the byte it came from.
namespace troupe::jinja {

/// Offsets in bytes, or npos.
std::size_t find(std::string_view text, std::string_view part, std::size_t from = 0);
std::size_t find_last(std::string_view text, std::string_view part);

enum class Side { left, right, both };

/// `characters` is a string, or none for white space.
Text strip(const Text& text, const Value& characters, Side side);

/// `separator` is a string, or none for runs of white space. A negative limit is no limit.
Items split(const Text& text, const Value& separator, std::int64_t limit, Side from);
Items split_lines(const Text& text, bool keep_ends);
Text replace(const Text& text, const Text& old_part, const Text& new_part, std::int64_t limit);
Text repeat(const Text& text, std::int64_t times);

/// Fills on that side, up to `width` characters.
Text pad(const Text& text, std::int64_t width, const Text& fill, Side side);

Text lower(const Text& text);
Text upper(const Text& text);
Text capitalize(const Text& text);
/// Gives a capital to the first character, and to each that follows one that ends a word.
Text title(const Text& text, bool (*ends_word)(char32_t));

/// Markup stays as it is.
Text escape_html(const Text& text);

}  // namespace troupe::jinja
