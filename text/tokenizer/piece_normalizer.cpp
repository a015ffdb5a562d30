#include "text/tokenizer/piece_normalizer.hpp"

#include <cstring>

#include "text/json/value.hpp"
#include "text/tokenizer/spelling.hpp"
#include "text/tokenizer/unicode.hpp"

namespace troupe::tokenizer {
namespace {

/// Real rules are a few characters long. The bounds hold for a damaged table, which may have loops.
constexpr std::size_t max_rule_bytes = 64;
constexpr std::size_t max_result_bytes = 256;

// A unit of the trie is a value if its top bit is set. Otherwise it holds the byte that leads to
// it, whether a key ends there, and the number that turns a next byte into a place by XOR.
constexpr std::uint32_t value_bit = 1U << 31;
constexpr std::uint32_t key_end_bit = 1U << 8;
constexpr std::uint32_t far_offset_bit = 1U << 9;

std::uint32_t offset_of(std::uint32_t unit) {
  return unit >> 10 << ((unit & far_offset_bit) != 0 ? 8 : 0);
}

}  // namespace

CharacterMap::CharacterMap(std::string_view blob) {
  if (blob.empty()) return;
  std::uint32_t trie_bytes = 0;
  if (blob.size() >= sizeof trie_bytes) std::memcpy(&trie_bytes, blob.data(), sizeof trie_bytes);
  if (trie_bytes == 0 || trie_bytes % 4 != 0 || trie_bytes > blob.size() - sizeof trie_bytes) {
    throw json::Error("the normalizer's table is cut short");
  }
  units_.resize(trie_bytes / 4);
  std::memcpy(units_.data(), blob.data() + sizeof trie_bytes, trie_bytes);
  results_ = blob.substr(sizeof trie_bytes + trie_bytes);
}

CharacterMap::Step CharacterMap::first_step(std::string_view text) const {
  const std::size_t size = first_character(text).size;
  Step step{text.substr(0, size), size};
  if (units_.empty()) return step;
  std::size_t place = offset_of(units_[0]);
  for (std::size_t i = 0; i < std::min(text.size(), max_rule_bytes); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    place ^= byte;
    if (place >= units_.size() || (units_[place] & (value_bit | 0xFF)) != byte) break;
    const std::uint32_t unit = units_[place];
    place ^= offset_of(unit);
    if ((unit & key_end_bit) == 0 || place >= units_.size()) continue;
    const std::size_t start = std::min<std::size_t>(units_[place] & ~value_bit, results_.size());
    const std::string_view rest = std::string_view(results_).substr(start, max_result_bytes);
    step = {rest.substr(0, rest.find('\0')), i + 1};
  }
  return step;
}

std::string PieceNormalizer::apply(std::string_view text, Place place) const {
  if (text.empty()) return {};
  std::string result(applies(prefix, place) ? space_mark : "");
  if (place == Place::continuation || (map.empty() && !squeeze_spaces)) {
    return result + replace_all(text, " ", space_mark);
  }
  bool after_space = true;
  while (!text.empty()) {
    const std::size_t kept = unmapped.longest_size(text);
    auto [part, consumed] =
        kept > 0 ? CharacterMap::Step{text.substr(0, kept), kept} : map.first_step(text);
    text.remove_prefix(consumed);
    while (squeeze_spaces && after_space && part.starts_with(' ')) part.remove_prefix(1);
    for (const char byte : part) {
      after_space = byte == ' ';
      if (after_space) {
        result += space_mark;
      } else {
        result += byte;
      }
    }
  }
  while (squeeze_spaces && result.ends_with(space_mark)) {
    result.resize(result.size() - space_mark.size());
  }
  return result;
}

}  // namespace troupe::tokenizer
