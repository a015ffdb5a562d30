// An expression becomes a graph with empty edges, which are then removed. What an assertion asks
// of the text after it becomes a duty: a state of another automaton, which travels along and must
// accept too.

#include "text/grammar/strings/expression.hpp"

#include <map>

#include "text/grammar/interner.hpp"
#include "text/grammar/strings/char_class.hpp"
#include "text/grammar/strings/edges.hpp"
#include "text/grammar/strings/simplify.hpp"

namespace troupe::grammar {
namespace {

/// What stands before a place in the text.
enum class Preceding : std::uint32_t { nothing, word, other };

class ExpressionCompiler {
 public:
  explicit ExpressionCompiler(CompileBudget& budget) : budget_(budget) {}

  /// With `open_end`, any text may follow the match.
  AutomatonPtr compile(const Expression& expression, Preceding preceding, bool open_end) {
    tracks_words_ = has_word_boundary(expression);
    std::uint32_t end = add_node({.step = Step::finish});
    if (open_end) end = add_nodes(any_characters(), end);
    words_ = {add_nodes(expression, end), static_cast<std::uint32_t>(preceding)};
    state_for(intern_words());
    for (std::uint32_t state = 0; state < state_places_.size(); ++state) expand(state);
    return simplify(builder_.finish(), budget_);
  }

 private:
  using Edge = Automaton::Edge;
  using Kind = Expression::Kind;

  enum class Step : std::uint8_t { finish, fork, leaf };

  struct Node {
    Step step = Step::finish;
    std::uint32_t next = 0;
    std::uint32_t other = 0;           // A fork's second way.
    const Expression* leaf = nullptr;  // Characters or an assertion.
  };

  /// A place is a node, a `Preceding`, and then its duties in order.
  static constexpr std::size_t first_duty = 2;

  struct PlaceInfo {
    std::uint32_t state = no_automaton_state;
    std::uint32_t visitor = no_automaton_state;  // The last state whose expansion came here.
  };

  struct Duty {
    const Automaton* automaton = nullptr;
    std::uint32_t state = 0;
    bool met = false;  // Whatever follows.
  };

  bool has_word_boundary(const Expression& expression) {
    budget_.spend(1);
    return expression.kind == Kind::word_boundary ||
           std::ranges::any_of(expression.parts,
                               [&](const Expression& part) { return has_word_boundary(part); });
  }

  std::uint32_t add_node(Node node) {
    budget_.spend(1);
    nodes_.push_back(node);
    return static_cast<std::uint32_t>(nodes_.size() - 1);
  }

  /// Returns the node from which the expression leads to `next`.
  std::uint32_t add_nodes(const Expression& expression, std::uint32_t next) {
    budget_.spend(1);
    const std::vector<Expression>& parts = expression.parts;
    if (expression.kind == Kind::repeat) return add_repeat(parts[0], expression.counts, next);
    if (expression.kind == Kind::sequence) {
      for (auto part = parts.rbegin(); part != parts.rend(); ++part) next = add_nodes(*part, next);
      return next;
    }
    if (expression.kind == Kind::choice) {
      if (parts.empty()) return add_dead_end();
      std::uint32_t entry = add_nodes(parts[0], next);
      for (const Expression& part : std::span(parts).subspan(1)) {
        entry = add_node({Step::fork, add_nodes(part, next), entry});
      }
      return entry;
    }
    return add_node({.step = Step::leaf, .next = next, .leaf = &expression});
  }

  std::uint32_t add_dead_end() {
    const auto self = static_cast<std::uint32_t>(nodes_.size());
    return add_node({Step::fork, self, self});
  }

  std::uint32_t add_repeat(const Expression& body, Counts counts, std::uint32_t next) {
    if (counts.empty()) return add_dead_end();
    std::uint32_t entry = next;
    std::uint32_t required = counts.min;
    if (counts.max >= unlimited) {
      const std::uint32_t loop = add_node({Step::fork, next, next});
      const std::uint32_t again = add_nodes(body, loop);
      nodes_[loop].next = again;
      entry = required > 0 ? again : loop;
      if (required > 0) --required;
    } else {
      // Each optional copy leaves straight for the end, which keeps the edges linear.
      for (std::uint32_t count = counts.min; count < counts.max; ++count) {
        entry = add_node({Step::fork, add_nodes(body, entry), next});
      }
    }
    for (; required > 0; --required) entry = add_nodes(body, entry);
    return entry;
  }

  std::uint32_t intern_words() {
    budget_.spend(CompileBudget::lookup_units + words_.size() - first_duty);
    std::sort(words_.begin() + first_duty, words_.end());
    words_.erase(std::unique(words_.begin() + first_duty, words_.end()), words_.end());
    const std::uint32_t place = places_.intern(words_).id;
    if (place == place_infos_.size()) place_infos_.emplace_back();
    return place;
  }

  std::uint32_t state_for(std::uint32_t place) {
    if (place_infos_[place].state == no_automaton_state) {
      place_infos_[place].state = builder_.add_state(false);
      state_places_.push_back(place);
    }
    return place_infos_[place].state;
  }

  /// Gives a state the edges of every place that it reaches without a character.
  void expand(std::uint32_t state) {
    pending_ = {state_places_[state]};
    while (!pending_.empty()) {
      const std::uint32_t place = pending_.back();
      pending_.pop_back();
      if (place_infos_[place].visitor == state) continue;
      place_infos_[place].visitor = state;
      words_.assign(places_[place].begin(), places_[place].end());
      const Node node = nodes_[words_[0]];
      words_[0] = node.next;
      if (node.step == Step::finish) {
        const auto accepts = [&](std::uint32_t duty) {
          return duties_[duty].automaton->accepts(duties_[duty].state);
        };
        if (std::all_of(words_.begin() + first_duty, words_.end(), accepts)) {
          builder_.set_accepts(state);
        }
      } else if (node.step == Step::fork) {
        pending_.push_back(intern_words());
        words_[0] = node.other;
        pending_.push_back(intern_words());
      } else if (node.leaf->kind == Kind::characters) {
        add_character_edges(state, node.leaf->ranges);
      } else if (take_on(*node.leaf)) {
        pending_.push_back(intern_words());
      }
    }
  }

  /// Adds the assertion's duty to `words_`, and returns whether it can hold.
  bool take_on(const Expression& assertion) {
    const auto preceding = static_cast<Preceding>(words_[1]);
    if (assertion.kind == Kind::text_start) return preceding == Preceding::nothing;
    const auto [known, is_new] = assertion_duties_.try_emplace({&assertion, preceding});
    if (is_new) known->second = add_duties(texts_after(assertion, preceding));
    if (known->second == no_automaton_state) return false;
    if (!duties_[known->second].met) words_.push_back(known->second);
    return true;
  }

  AutomatonPtr texts_after(const Expression& assertion, Preceding preceding) {
    budget_.spend(8);
    if (assertion.kind == Kind::text_end) {
      static const AutomatonPtr empty_text = one_of_texts(std::vector<std::string>(1));
      return empty_text;
    }
    const bool is_boundary = assertion.kind == Kind::word_boundary;
    const bool negated = assertion.negated != (is_boundary && preceding == Preceding::word);
    budget_.spend(100);
    const AutomatonPtr texts = ExpressionCompiler(budget_).compile(
        is_boundary ? word_character() : assertion.parts[0], preceding, true);
    return negated ? complement(texts, budget_) : texts;
  }

  /// Makes a duty of each state, and returns the first.
  std::uint32_t add_duties(const AutomatonPtr& texts) {
    if (texts->empty()) return no_automaton_state;
    const auto first = static_cast<std::uint32_t>(duties_.size());
    duty_automata_.push_back(texts);
    for (std::uint32_t state = 0; state < texts->size(); ++state) {
      duties_.push_back({texts.get(), state, is_universal(*texts, state)});
    }
    return first;
  }

  /// A move's target is a chain of `links_`: where its characters take each duty.
  void add_character_edges(std::uint32_t state, const std::vector<CharRange>& ranges) {
    budget_.spend(1 + ranges.size());
    moves_.clear();
    for (const CharRange& range : ranges) moves_.push_back({range.first, range.last, 0});
    normalize_edges(moves_);
    links_.assign(1, {});
    if (tracks_words_) narrow_moves(word_classes(), 0);
    for (std::size_t index = first_duty; index < words_.size(); ++index) {
      const Duty& duty = duties_[words_[index]];
      narrow_moves(duty.automaton->edges(duty.state), words_[index] - duty.state);
    }
    std::uint32_t last_link = no_automaton_state;
    std::uint32_t target = 0;
    for (const Edge& move : moves_) {
      if (move.target != last_link) target = state_after(move.target);
      last_link = move.target;
      builder_.add_edge(state, {move.first, move.last, target});
    }
  }

  /// Keeps what `moves_` shares with `edges`, and links `offset` plus their targets to it.
  void narrow_moves(std::span<const Edge> edges, std::uint32_t offset) {
    budget_.spend(1 + (moves_.size() + edges.size()) / 4);
    narrowed_.clear();
    for_each_overlap(moves_, edges, [&](char32_t first, char32_t last, Edge move, Edge edge) {
      budget_.spend(1);
      narrowed_.push_back({first, last, static_cast<std::uint32_t>(links_.size())});
      links_.push_back({offset + edge.target, move.target});
    });
    std::sort(narrowed_.begin(), narrowed_.end(),
              [](const Edge& left, const Edge& right) { return left.first < right.first; });
    moves_.swap(narrowed_);
  }

  std::uint32_t state_after(std::uint32_t link) {
    words_.resize(first_duty);
    words_[1] = static_cast<std::uint32_t>(Preceding::other);
    for (; link != 0; link = links_[link].previous) {
      const std::uint32_t word = links_[link].word;
      if (tracks_words_ && links_[link].previous == 0) {
        words_[1] = word;
      } else if (!duties_[word].met) {
        words_.push_back(word);
      }
    }
    return state_for(intern_words());
  }

  static const Expression& word_character() {
    static const Expression word{.kind = Kind::characters, .ranges = ascii_word_ranges()};
    return word;
  }

  /// Every character, with the `Preceding` that it leaves as its target.
  static std::span<const Edge> word_classes() {
    static const std::vector<Edge> classes = [] {
      std::vector<Edge> edges;
      for (const Preceding kind : {Preceding::word, Preceding::other}) {
        for (const CharRange& range :
             normalize_ranges(ascii_word_ranges(), kind == Preceding::other)) {
          edges.push_back({range.first, range.last, static_cast<std::uint32_t>(kind)});
        }
      }
      normalize_edges(edges);
      return edges;
    }();
    return classes;
  }

  struct Link {
    std::uint32_t word = 0;
    std::uint32_t previous = 0;
  };

  CompileBudget& budget_;
  bool tracks_words_ = false;
  std::vector<Node> nodes_;
  Interner<std::uint32_t> places_;
  std::vector<PlaceInfo> place_infos_;
  std::vector<std::uint32_t> state_places_;
  std::vector<Duty> duties_;
  std::vector<AutomatonPtr> duty_automata_;
  std::map<std::pair<const Expression*, Preceding>, std::uint32_t> assertion_duties_;
  Automaton::Builder builder_;

  std::vector<std::uint32_t> words_;  // The place at hand.
  std::vector<std::uint32_t> pending_;
  std::vector<Edge> moves_;
  std::vector<Edge> narrowed_;
  std::vector<Link> links_;
};

}  // namespace

std::vector<CharRange> normalize_ranges(std::vector<CharRange> ranges, bool negated) {
  std::sort(ranges.begin(), ranges.end(),
            [](CharRange left, CharRange right) { return left.first < right.first; });
  std::vector<CharRange> merged;
  for (CharRange range : ranges) {
    range.last = std::min(range.last, last_character);
    if (range.first > range.last) continue;
    if (!merged.empty() && range.first <= merged.back().last + 1) {
      merged.back().last = std::max(merged.back().last, range.last);
    } else {
      merged.push_back(range);
    }
  }
  if (!negated) return merged;
  ranges.clear();
  char32_t gap_start = 0;
  for (const CharRange& range : merged) {
    if (range.first > 0) ranges.push_back({gap_start, range.first - 1});
    gap_start = range.last + 1;
  }
  if (gap_start <= last_character) ranges.push_back({gap_start, last_character});
  return ranges;
}

const Expression& any_characters() {
  static const Expression expression{
      .kind = Expression::Kind::repeat,
      .parts = {{.kind = Expression::Kind::characters, .ranges = {{0, last_character}}}}};
  return expression;
}

AutomatonPtr build_automaton(const Expression& expression, CompileBudget& budget) {
  return ExpressionCompiler(budget).compile(expression, Preceding::nothing, false);
}

}  // namespace troupe::grammar
