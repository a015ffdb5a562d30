#include "cli/bench/words.hpp"

#include <fmt/core.h>

#include "text/utf8.hpp"

namespace troupe::bench {

std::string one_line(std::string_view text) {
  constexpr int max_characters = 300;
  std::string line;
  for (int count = 0; count < max_characters && !text.empty(); ++count) {
    const utf8::Unit unit = utf8::first_unit(text);
    const std::string_view character = text.substr(0, unit.size);
    text.remove_prefix(unit.size);
    if (unit.kind != utf8::Unit::Kind::character) {
      line += utf8::replacement;
    } else {
      const bool is_control = character < " " || (character >= "\x7F" && character < "\xC2\xA0");
      line += is_control ? " " : character;
    }
  }
  line.erase(line.find_last_not_of(' ') + 1);
  return text.empty() ? line : line + "...";
}

std::string figure(std::optional<double> value) {
  if (!value) return "-";
  const int decimals = *value == 0 || *value >= 1000 ? 0 : *value >= 10 ? 1 : *value >= 1 ? 2 : 3;
  return fmt::format("{:.{}f}", *value, decimals);
}

std::string count_of(long long count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string letter_of(std::size_t target) {
  return {static_cast<char>('A' + target)};
}

}  // namespace troupe::bench
