// Automata for lists of texts.

#include "text/grammar/strings/edges.hpp"

namespace troupe::grammar {
namespace {

/// A trie in which the texts that no other text continues all end at `leaf`.
struct TextTrie {
  static constexpr std::uint32_t leaf = 1;

  explicit TextTrie(std::span<const std::string> texts) {
    std::vector<std::string_view> sorted(texts.begin(), texts.end());
    std::sort(sorted.begin(), sorted.end());
    std::vector<Automaton::Edge> path;  // Of the text before.
    for (std::size_t index = 0; index < sorted.size(); ++index) {
      std::string_view text = sorted[index];
      const bool continues = index + 1 < sorted.size() && sorted[index + 1].starts_with(text);
      std::uint32_t state = 0;
      for (std::size_t depth = 0; !text.empty(); ++depth) {
        const char32_t character = take_character(text);
        if (depth == path.size() || path[depth].first != character || path[depth].target == leaf) {
          path.resize(depth);
          path.push_back({character, character, text.empty() && !continues ? leaf : add_state()});
          edges.emplace_back(state, path.back());
        }
        state = path[depth].target;
      }
      ends[state] = 1;
    }
  }

  std::uint32_t add_state() {
    ends.push_back(0);
    return static_cast<std::uint32_t>(ends.size() - 1);
  }

  std::vector<std::uint8_t> ends{0, 1};
  std::vector<std::pair<std::uint32_t, Automaton::Edge>> edges;  // A state's come in order.
};

}  // namespace

AutomatonPtr one_of_texts(std::span<const std::string> texts) {
  const TextTrie trie(texts);
  Automaton::Builder builder;
  for (const std::uint8_t ends : trie.ends) builder.add_state(ends != 0);
  for (const auto& [source, edge] : trie.edges) builder.add_edge(source, edge);
  return builder.finish();
}

AutomatonPtr none_of_texts(std::span<const std::string> texts) {
  if (texts.empty()) return any_text();
  const TextTrie trie(texts);
  Automaton::Builder builder;
  for (const std::uint8_t ends : trie.ends) builder.add_state(ends == 0);
  const std::uint32_t other = builder.add_state(true);
  std::vector<char32_t> gap_starts(other + 1, 0);
  for (const auto& [source, edge] : trie.edges) {
    if (edge.first > 0) builder.add_edge(source, {gap_starts[source], edge.first - 1, other});
    builder.add_edge(source, edge);
    gap_starts[source] = edge.last + 1;
  }
  for (std::uint32_t state = 0; state <= other; ++state) {
    builder.add_edge(state, {gap_starts[state], last_character, other});
  }
  return builder.finish();
}

AutomatonPtr text_without(std::span<const std::string> substrings, CompileBudget& budget) {
  for (const std::string& substring : substrings) budget.spend(2 * substring.size() + 1);
  const TextTrie trie(substrings);
  Automaton::Builder containing;
  for (std::uint32_t state = 0; state < trie.ends.size(); ++state) {
    containing.add_state(trie.ends[state] != 0);
    if (state == 0 || trie.ends[state] != 0) containing.add_edge(state, {0, last_character, state});
  }
  for (const auto& [source, edge] : trie.edges) containing.add_edge(source, edge);
  return complement(containing.finish(), budget);
}

}  // namespace troupe::grammar
