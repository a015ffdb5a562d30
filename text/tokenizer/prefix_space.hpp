#pragma once

#include <cstdint>

namespace troupe::tokenizer {

/// Where a stretch of ordinary text stands.
enum class Place : std::uint8_t {
  start,
  later,         // Behind an added token, or another word.
  continuation,  // In text that must be spelt as it is.
};

/// Where a space is put before the text, so that its first word looks like any other.
enum class PrefixSpace : std::uint8_t { never, first, always };

inline bool applies(PrefixSpace prefix, Place place) {
  return (prefix != PrefixSpace::never && place == Place::start) ||
         (prefix == PrefixSpace::always && place == Place::later);
}

/// The place of whatever follows something at `place`.
inline Place behind(Place place) {
  return place == Place::start ? Place::later : place;
}

}  // namespace troupe::tokenizer
