#include "text/tokenizer/normalizer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>

#include "text/tokenizer/fields.hpp"
#include "text/tokenizer/spelling.hpp"
#include "text/tokenizer/unicode.hpp"

namespace troupe::tokenizer {
namespace {

using Form = Normalizer::Form;
using Codes = std::vector<std::int32_t>;

constexpr std::int32_t capital_i_with_dot = 0x130;
constexpr std::int32_t combining_dot_above = 0x307;
constexpr std::int32_t jungseong_o_yae = 0x11A7;

void append_lowercase(std::int32_t code, Codes& codes) {
  codes.push_back(utf8proc_tolower(code));
  if (code == capital_i_with_dot) codes.push_back(combining_dot_above);
}

void append_decomposed(std::int32_t code, bool compatibility, Codes& codes) {
  std::array<std::int32_t, 18> parts;  // The longest, of U+FDFA; Unicode promises none longer.
  const auto options =
      static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (compatibility ? UTF8PROC_COMPAT : 0));
  const auto count = utf8proc_decompose_char(code, parts.data(), parts.size(), options, nullptr);
  codes.insert(codes.end(), parts.begin(), parts.begin() + count);
}

/// utf8proc's own ordering takes quadratic time on a long run of marks.
void order_marks(Codes& codes) {
  const auto rank = [](std::int32_t code) { return utf8proc_get_property(code)->combining_class; };
  for (auto begin = codes.begin(); begin != codes.end();) {
    const auto end = std::ranges::find(begin + 1, codes.end(), 0, rank);
    if (end - begin > 1) std::ranges::stable_sort(begin, end, {}, rank);
    begin = end;
  }
}

std::string convert(std::string_view text, Form form) {
  Codes codes;
  while (!text.empty()) {
    const Character character = first_character(text);
    if (form == Form::lowercase) {
      append_lowercase(character.code, codes);
    } else {
      append_decomposed(character.code, form == Form::nfkc || form == Form::nfkd, codes);
    }
    text.remove_prefix(character.size);
  }
  if (form != Form::lowercase) order_marks(codes);
  if (form == Form::nfc || form == Form::nfkc) {
    const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), options));
  }
  std::string result;
  for (const std::int32_t code : codes) result += to_utf8(code);
  return result;
}

/// Whether no normal form changes the character, or joins it to what is before it.
bool is_settled(std::int32_t code) {
  return code < 0x80 || is_common_ideograph(code) || find_range(never_normalized, code) != nullptr;
}

/// The size of the start that no normal form changes.
std::size_t unchanged_size(std::string_view text) {
  std::size_t size = 0;
  while (size < text.size()) {
    const Character character = first_character(text.substr(size));
    if (!is_settled(character.code)) {
      return size > 0 && (text[size - 1] & 0x80) == 0 ? size - 1 : size;  // A letter takes marks.
    }
    size += character.size;
  }
  return size;
}

/// The size of the first segment: text that converts the same with or without what follows.
std::size_t segment_size(std::string_view text, Form form) {
  std::size_t size = first_character(text).size;
  while (size < text.size() && form != Form::lowercase) {
    const Character character = first_character(text.substr(size));
    // U+11A7 joins nothing either, but utf8proc 2.8 drops it behind a syllable.
    if (is_settled(character.code) || character.code == jungseong_o_yae) break;
    size += character.size;
  }
  return size;
}

struct Edit {
  ByteRange before;
  ByteRange after;
};

/// Narrows an edit to the bytes that differ.
Edit narrowed(Edit edit, std::string_view before, std::string_view after) {
  const auto empty = [&edit] {
    return edit.before.begin == edit.before.end || edit.after.begin == edit.after.end;
  };
  while (!empty() && before[edit.before.begin] == after[edit.after.begin]) {
    ++edit.before.begin;
    ++edit.after.begin;
  }
  while (!empty() && before[edit.before.end - 1] == after[edit.after.end - 1]) {
    --edit.before.end;
    --edit.after.end;
  }
  return edit;
}

/// Where a range lies after the edits, which are sorted.
ByteRange follow(ByteRange range, std::span<const Edit> edits) {
  const auto move = [edits](std::size_t offset, std::size_t ByteRange::* side) {
    const auto next = std::ranges::partition_point(
        edits, [offset](const Edit& edit) { return edit.before.begin < offset; });
    if (next == edits.begin()) return offset;
    const Edit& edit = next[-1];
    return offset < edit.before.end ? edit.after.*side : offset - edit.before.end + edit.after.end;
  };
  return {move(range.begin, &ByteRange::begin), move(range.end, &ByteRange::end)};
}

void apply_form(Form form, MarkedText& marked) {
  const std::string_view text = marked.text;
  std::string result;
  std::vector<Edit> edits;
  for (std::size_t begin = 0; begin < text.size();) {
    const std::size_t unchanged = form == Form::lowercase ? 0 : unchanged_size(text.substr(begin));
    result += text.substr(begin, unchanged);
    begin += unchanged;
    if (begin == text.size()) break;
    const std::string_view segment = text.substr(begin, segment_size(text.substr(begin), form));
    const std::size_t result_begin = result.size();
    result += convert(segment, form);
    if (!marked.client_ranges.empty() && std::string_view(result).substr(result_begin) != segment) {
      const Edit edit{{begin, begin + segment.size()}, {result_begin, result.size()}};
      edits.push_back(narrowed(edit, text, result));
    }
    begin += segment.size();
  }
  for (ByteRange& range : marked.client_ranges) range = follow(range, edits);
  marked.text = std::move(result);
}

void apply_replacement(std::string_view from, std::string_view to, MarkedText& marked) {
  std::vector<Edit> edits;
  for (std::size_t at = marked.client_ranges.empty() ? std::string::npos : marked.text.find(from);
       at != std::string::npos; at = marked.text.find(from, at + from.size())) {
    const std::size_t moved = at + edits.size() * to.size() - edits.size() * from.size();
    edits.push_back({{at, at + from.size()}, {moved, moved + to.size()}});
  }
  for (ByteRange& range : marked.client_ranges) range = follow(range, edits);
  marked.text = replace_all(marked.text, from, to);
}

void apply_prefix(std::string_view prefix, MarkedText& marked) {
  marked.text.insert(0, prefix);
  for (ByteRange& range : marked.client_ranges) {
    range = {range.begin + prefix.size(), range.end + prefix.size()};
  }
}

}  // namespace

Normalizer::Normalizer(const json::Value& config) {
  if (!config.is_null()) add(config);
}

void Normalizer::add(const json::Value& config) {
  const std::string_view type = string_field(config, "type");
  if (type == "Sequence") {
    for (const json::Value& part : array_field(config, "normalizers")) add(part);
    return;
  }
  if (type == "Prepend") {
    const std::string_view text = string_field(config, "prepend");
    if (text != space_mark && text != " ") throw Unsupported("a Prepend of more than a space");
    steps_.emplace_back(Prepend{std::string(text)});
    return;
  }
  if (type == "Replace") {
    const json::Value& from = config["pattern"]["String"];
    if (!from.is_string() || from.as_string().empty()) {
      throw Unsupported("a Replace normalizer whose pattern is no plain string");
    }
    steps_.emplace_back(Replace{from.as_string(), std::string(string_field(config, "content"))});
    return;
  }
  constexpr std::array<std::string_view, 5> names{"NFC", "NFD", "NFKC", "NFKD", "Lowercase"};
  const auto name = std::ranges::find(names, type);
  if (name == names.end()) throw Unsupported(fmt::format("the normalizer {:?}", type));
  steps_.emplace_back(static_cast<Form>(name - names.begin()));
}

MarkedText Normalizer::apply(MarkedText marked, Place place) const {
  if (pieces_) return {.text = pieces_->apply(marked.text, place)};
  for (const auto& step : steps_) {
    if (const auto* form = std::get_if<Form>(&step)) {
      apply_form(*form, marked);
    } else if (const auto* replace = std::get_if<Replace>(&step)) {
      apply_replacement(replace->from, replace->to, marked);
    } else if (!marked.text.empty() && place != Place::continuation) {
      apply_prefix(std::get<Prepend>(step).text, marked);
    }
  }
  return marked;
}

// `tokenizers` gives a token the prefix too, and SentencePiece spells it normalized already.
std::string Normalizer::apply_to_token(std::string content) const {
  return pieces_ ? content : apply({.text = std::move(content)}, Place::start).text;
}

PrefixSpace Normalizer::prefix_space() const {
  if (pieces_) return pieces_->prefix;
  const auto prepends = [](const auto& step) { return std::holds_alternative<Prepend>(step); };
  return std::ranges::any_of(steps_, prepends) ? PrefixSpace::always : PrefixSpace::never;
}

bool Normalizer::marks_spaces() const {
  return apply({.text = " "}, Place::continuation).text == space_mark;
}

}  // namespace troupe::tokenizer
