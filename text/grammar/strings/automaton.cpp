#include "text/grammar/strings/automaton.hpp"

#include <tuple>

#include "text/grammar/strings/edges.hpp"
#include "text/utf8.hpp"

namespace troupe::grammar {
namespace {

constexpr char32_t before_surrogates = 0xD7FF;
constexpr char32_t after_surrogates = 0xE000;

/// Which states can reach one that accepts.
std::vector<std::uint8_t> find_live_states(
    std::vector<std::uint8_t> live,
    const std::vector<std::pair<std::uint32_t, Automaton::Edge>>& edges) {
  std::vector<std::uint32_t> pending;
  for (std::uint32_t state = 0; state < live.size(); ++state) {
    if (live[state] != 0) pending.push_back(state);
  }
  const ListsByState<std::uint32_t> sources(live.size(), [&](auto add) {
    for (const auto& [source, edge] : edges) {
      if (live[source] == 0) add(edge.target, source);
    }
  });
  while (!pending.empty()) {
    const std::uint32_t state = pending.back();
    pending.pop_back();
    for (const std::uint32_t source : sources[state]) {
      if (live[source] == 0) pending.push_back(source);
      live[source] = 1;
    }
  }
  return live;
}

std::uint64_t hash_structure(const Automaton& automaton) {
  std::uint64_t hash = 0;
  const auto mix = [&](std::uint64_t word) {
    hash = (hash ^ word) * 0x9E3779B97F4A7C15;
    hash ^= hash >> 32;
  };
  for (std::uint32_t state = 0; state < automaton.size(); ++state) {
    mix(2 * automaton.edges(state).size() + (automaton.accepts(state) ? 2 : 1));
    for (const Automaton::Edge& edge : automaton.edges(state)) {
      mix(edge.first ^ std::uint64_t{edge.last} << 21 ^ std::uint64_t{edge.target} << 42);
    }
  }
  return hash;
}

}  // namespace

char32_t take_character(std::string_view& text) {
  char32_t character = static_cast<unsigned char>(text[0]);
  std::size_t size = 1;
  if (character >= 0x80) {
    const utf8::Unit unit = utf8::first_unit(text);
    size = unit.size;
    character &= 0x7F >> size;
    for (std::size_t index = 1; index < size; ++index) {
      character = character << 6 | (text[index] & 0x3F);
    }
    if (unit.kind != utf8::Unit::Kind::character) character = 0xFFFD;
  }
  text.remove_prefix(size);
  return character;
}

void normalize_edges(std::vector<Automaton::Edge>& edges) {
  using Edge = Automaton::Edge;
  const auto clash = [](const Edge& left, const Edge& right) { return left.last >= right.first; };
  const bool in_order = std::adjacent_find(edges.begin(), edges.end(), clash) == edges.end();
  if (!in_order) {
    std::sort(edges.begin(), edges.end(), [](const Edge& left, const Edge& right) {
      return std::tie(left.target, left.first) < std::tie(right.target, right.first);
    });
  }
  std::size_t kept = 0;
  for (const Edge& edge : edges) {
    Edge* previous = kept == 0 ? nullptr : &edges[kept - 1];
    if (previous != nullptr && previous->target == edge.target &&
        edge.first <= previous->last + 1) {
      previous->last = std::max(previous->last, edge.last);
    } else {
      edges[kept++] = edge;
    }
  }
  edges.resize(kept);
  if (!in_order) {
    std::sort(edges.begin(), edges.end(), [](const Edge& left, const Edge& right) {
      return std::tie(left.first, left.target) < std::tie(right.first, right.target);
    });
  }
}

bool is_universal(const Automaton& automaton, std::uint32_t state) {
  const auto loops = [&](const Automaton::Edge& edge) {
    return edge == Automaton::Edge{0, before_surrogates, state} ||
           edge == Automaton::Edge{after_surrogates, last_character, state};
  };
  return automaton.accepts(state) && std::ranges::count_if(automaton.edges(state), loops) == 2;
}

ListsByState<std::uint32_t> predecessors_of(const Automaton& automaton) {
  return {automaton.size(), [&](auto add) {
            std::vector<std::uint32_t> last_source(automaton.size(), no_automaton_state);
            for (std::uint32_t state = 0; state < automaton.size(); ++state) {
              for (const Automaton::Edge& edge : automaton.edges(state)) {
                if (last_source[edge.target] != state) add(edge.target, state);
                last_source[edge.target] = state;
              }
            }
          }};
}

std::uint32_t Automaton::Builder::add_state(bool accepts) {
  accepts_.push_back(accepts ? 1 : 0);
  return static_cast<std::uint32_t>(accepts_.size() - 1);
}

void Automaton::Builder::set_accepts(std::uint32_t state) {
  accepts_[state] = 1;
}

void Automaton::Builder::add_edge(std::uint32_t source, Edge edge) {
  const Edge low{edge.first, std::min(edge.last, before_surrogates), edge.target};
  const Edge high{std::max(edge.first, after_surrogates), std::min(edge.last, last_character),
                  edge.target};
  if (low.first <= low.last) edges_.emplace_back(source, low);
  if (high.first <= high.last) edges_.emplace_back(source, high);
}

AutomatonPtr Automaton::Builder::finish() {
  auto result = std::make_shared<Automaton>();
  const std::vector<std::uint8_t> live = find_live_states(accepts_, edges_);
  if (live.empty() || live[0] == 0) return result;
  const ListsByState<Edge> edges(live.size(), [&](auto add) {
    for (const auto& [source, edge] : edges_) {
      if (live[edge.target] != 0) add(source, edge);
    }
  });
  result->edges_.reserve(edges.value_count());
  result->accepts_.reserve(live.size());
  result->first_edge_.reserve(live.size() + 1);
  result->first_edge_.push_back(0);

  // States are numbered as they are reached, so the order of building leaves little trace.
  std::vector<std::uint32_t> numbers(live.size(), no_automaton_state);
  std::vector<std::uint32_t> order{0};
  numbers[0] = 0;
  std::vector<Edge> own;
  for (std::size_t index = 0; index < order.size(); ++index) {
    const std::uint32_t state = order[index];
    own.assign(edges[state].begin(), edges[state].end());
    normalize_edges(own);
    for (const Edge& edge : own) {
      if (numbers[edge.target] == no_automaton_state) {
        numbers[edge.target] = static_cast<std::uint32_t>(order.size());
        order.push_back(edge.target);
      }
      result->edges_.push_back({edge.first, edge.last, numbers[edge.target]});
    }
    result->accepts_.push_back(accepts_[state]);
    result->first_edge_.push_back(static_cast<std::uint32_t>(result->edges_.size()));
  }
  result->edges_.shrink_to_fit();
  result->hash_ = hash_structure(*result);
  return result;
}

bool Automaton::matches(std::string_view text) const {
  if (empty()) return false;
  std::vector<std::uint32_t> states{0};
  std::vector<std::uint32_t> next;
  while (!text.empty() && !states.empty()) {
    const char32_t character = take_character(text);
    next.clear();
    for (const std::uint32_t state : states) {
      for (const Edge& edge : edges(state)) {
        if (edge.first > character) break;
        if (edge.last >= character) next.push_back(edge.target);
      }
    }
    std::sort(next.begin(), next.end());
    next.erase(std::unique(next.begin(), next.end()), next.end());
    states.swap(next);
  }
  return std::ranges::any_of(states, [&](std::uint32_t state) { return accepts(state); });
}

std::size_t Automaton::bytes() const {
  return sizeof(*this) + accepts_.capacity() + first_edge_.capacity() * sizeof(std::uint32_t) +
         edges_.capacity() * sizeof(Edge);
}

const AutomatonPtr& any_text() {
  static const AutomatonPtr automaton = [] {
    Automaton::Builder builder;
    builder.add_edge(builder.add_state(true), {0, last_character, 0});
    return builder.finish();
  }();
  return automaton;
}

}  // namespace troupe::grammar
