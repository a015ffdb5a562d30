#pragma once

#include <random>
#include <string>
#include <vector>

#include "text/grammar/strings/automaton.hpp"

namespace troupe::grammar::samples {

inline std::uint32_t below(std::mt19937& random, std::size_t limit) {
  return static_cast<std::uint32_t>(random() % limit);
}

/// Every text of up to `longest` of the characters.
inline std::vector<std::string> all_texts(const std::vector<std::string>& characters, int longest) {
  std::vector<std::string> texts{""};
  for (std::size_t index = 0; longest > 0; --longest) {
    for (const std::size_t end = texts.size(); index < end; ++index) {
      for (const std::string& character : characters) texts.push_back(texts[index] + character);
    }
  }
  return texts;
}

/// A small nondeterministic automaton over a, b and c, which may have states that lead nowhere.
struct RandomGraph {
  explicit RandomGraph(std::mt19937& random) : accepts(1 + below(random, 7)) {
    for (auto&& flag : accepts) flag = below(random, 3) == 0;
    for (std::size_t count = below(random, 3 * accepts.size()); count > 0; --count) {
      const char32_t first = 'a' + below(random, 3);
      const std::uint32_t source = below(random, accepts.size());
      edges.push_back(
          {source, {first, first + below(random, 'd' - first), below(random, accepts.size())}});
    }
  }

  AutomatonPtr build() const {
    Automaton::Builder builder;
    for (const bool flag : accepts) builder.add_state(flag);
    for (const auto& [source, edge] : edges) builder.add_edge(source, edge);
    return builder.finish();
  }

  bool matches(const std::string& text) const {
    unsigned states = 1;
    for (const unsigned char byte : text) {
      unsigned next = 0;
      for (const auto& [source, edge] : edges) {
        if (byte >= edge.first && byte <= edge.last) next |= (states >> source & 1) << edge.target;
      }
      states = next;
    }
    for (std::size_t state = 0; state < accepts.size(); ++state) {
      if (accepts[state] && (states >> state & 1) != 0) return true;
    }
    return false;
  }

  std::vector<bool> accepts;
  std::vector<std::pair<std::uint32_t, Automaton::Edge>> edges;
};

/// The texts on which two tests disagree; a failed check then shows them.
template <typename Actual, typename Expected>
std::vector<std::string> disagreements(const std::vector<std::string>& texts, Actual actual,
                                       Expected expected) {
  std::vector<std::string> found;
  for (const std::string& text : texts) {
    if (actual(text) != expected(text) && found.size() < 5) found.push_back(text);
  }
  return found;
}

inline const std::vector<std::string> no_texts;

}  // namespace troupe::grammar::samples
