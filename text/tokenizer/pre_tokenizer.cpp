#include "text/tokenizer/pre_tokenizer.hpp"

#include <fmt/format.h>

#include <string>

#include "text/tokenizer/fields.hpp"
#include "text/tokenizer/spelling.hpp"
#include "text/tokenizer/unicode.hpp"

namespace troupe::tokenizer {
namespace {

constexpr std::size_t max_stages = 64;

/// The text with characters that PCRE2 knows in place of newer ones, if it has any.
std::optional<std::string> with_stand_ins(std::string_view text) {
  std::optional<std::string> result;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (static_cast<unsigned char>(text[at]) < 0xE0) continue;  // All have three or four bytes.
    const auto [code, size] = first_character(text.substr(at));
    if (is_common_ideograph(code)) continue;
    if (const CodeRange* range = find_range(recent_characters, code)) {
      if (!result) result = text;
      result->replace(at, size, to_utf8(range->stand_in));
    }
  }
  return result;
}

/// Calls `visit(range, is_match)` for each match and for each stretch between matches.
template <class Visit>
void for_each_stretch(const Regex& pattern, std::string_view text, Visit visit) {
  const std::optional<std::string> older = with_stand_ins(text);
  if (older) text = *older;
  std::size_t done = 0;
  for (std::size_t from = 0; from < text.size();) {
    const std::optional<ByteRange> match = pattern.find(text, from);
    if (!match || match->begin == text.size()) break;
    if (match->begin > done) visit(ByteRange{done, match->begin}, false);
    // An empty match counts, except right behind another match.
    if (match->end > done || done == 0) visit(*match, true);
    done = from = match->end;
    if (match->begin == match->end) from += first_character(text.substr(from)).size;
  }
  if (done < text.size()) visit(ByteRange{done, text.size()}, false);
}

}  // namespace

PreTokenizer::PreTokenizer(const json::Value& config) {
  if (!config.is_null()) add(config);
  if (stages_.size() > max_stages) {
    throw Unsupported(fmt::format("more than {} pre-tokenizers", max_stages));
  }
}

void PreTokenizer::add(const json::Value& config) {
  const std::string_view type = string_field(config, "type");
  if (type == "Sequence") {
    for (const json::Value& part : array_field(config, "pretokenizers")) add(part);
  } else if (is_byte_level_) {
    // It would have to see the stand-in characters for bytes, which are never made here.
    throw Unsupported(fmt::format("the pre-tokenizer {:?} after ByteLevel", type));
  } else if (type == "Split") {
    stages_.push_back(read_split(config));
  } else if (type == "Digits") {
    const bool singly = bool_field(config, "individual_digits");
    isolate(singly ? R"(\p{N})" : R"(\p{N}+)");
  } else if (type == "Metaspace") {
    add_metaspace(config);
  } else if (type == "ByteLevel") {
    is_byte_level_ = true;
    if (bool_field(config, "add_prefix_space", true)) stages_.push_back({});
    if (bool_field(config, "use_regex", true)) isolate(gpt2_pattern);
  } else {
    throw Unsupported(fmt::format("the pre-tokenizer {:?}", type));
  }
}

void PreTokenizer::add_metaspace(const json::Value& config) {
  if (string_field(config, "replacement") != space_mark) {
    throw Unsupported("a Metaspace with another replacement than \"▁\"");
  }
  const std::string_view scheme =
      config["prepend_scheme"].is_null() ? "always" : string_field(config, "prepend_scheme");
  if (scheme == "never" || !bool_field(config, "add_prefix_space", true)) {
    metaspace_ = PrefixSpace::never;
  } else if (scheme == "first" || scheme == "always") {
    metaspace_ = scheme == "first" ? PrefixSpace::first : PrefixSpace::always;
  } else {
    throw Unsupported(fmt::format("the prepend_scheme {:?}", scheme));
  }
  stages_.push_back({.space = space_mark, .prefix = *metaspace_});
  if (bool_field(config, "split", true)) {
    stages_.push_back({Regex::literal(space_mark), Behavior::merged_with_next});
  }
}

PreTokenizer::Stage PreTokenizer::read_split(const json::Value& config) {
  const auto read_pattern = [](const json::Value& pattern) {
    return pattern["String"].is_null() ? Regex::from_oniguruma(string_field(pattern, "Regex"))
                                       : Regex::literal(string_field(pattern, "String"));
  };
  const auto read_behavior = [](std::string_view name) {
    if (name == "Isolated") return Behavior::isolated;
    if (name == "Removed") return Behavior::removed;
    if (name == "MergedWithPrevious") return Behavior::merged_with_previous;
    if (name == "MergedWithNext") return Behavior::merged_with_next;
    if (name == "Contiguous") return Behavior::contiguous;
    throw Unsupported(fmt::format("the Split behavior {:?}", name));
  };
  Stage stage;
  stage.pattern = read_field(config, "pattern", read_pattern);
  stage.behavior = read_behavior(string_field(config, "behavior"));
  stage.invert = bool_field(config, "invert");
  return stage;
}

void PreTokenizer::run(std::span<const Stage> stages, std::string_view text, Place place,
                       const Emit& emit) {
  if (text.empty()) return;
  if (stages.empty()) return emit(text);
  const Stage& stage = stages.front();
  const std::span<const Stage> later = stages.subspan(1);
  if (!stage.pattern) {
    std::string spaced = replace_all(text, " ", stage.space);
    if (applies(stage.prefix, place) && !spaced.starts_with(stage.space)) {
      spaced.insert(0, stage.space);
    }
    return run(later, spaced, place, emit);
  }

  ByteRange piece;  // Waits here until it is known not to join the next stretch.
  bool was_match = false;
  const auto flush = [&] {
    const std::string_view part = text.substr(piece.begin, piece.end - piece.begin);
    if (!later.empty()) {
      run(later, part, piece.begin == 0 ? place : behind(place), emit);
    } else if (!part.empty()) {
      emit(part);
    }
  };
  for_each_stretch(*stage.pattern, text, [&](ByteRange stretch, bool is_match) {
    is_match = is_match != stage.invert;
    const bool joins = (stage.behavior == Behavior::contiguous && was_match == is_match) ||
                       (stage.behavior == Behavior::merged_with_next && was_match && !is_match) ||
                       (stage.behavior == Behavior::merged_with_previous && !was_match && is_match);
    if (!joins) {
      flush();
      piece.begin = stage.behavior == Behavior::removed && is_match ? stretch.end : stretch.begin;
    }
    piece.end = stretch.end;
    was_match = is_match;
  });
  flush();
}

}  // namespace troupe::tokenizer
