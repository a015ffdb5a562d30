#include "text/grammar/masks/reach.hpp"

#include <algorithm>

namespace troupe::grammar {
namespace {

/// Beyond this many tokens, a mask is quicker to apply than a list.
constexpr std::size_t few_tokens = 256;

/// All that JSON lets follow a string. Asking for these lets every place share one answer.
constexpr ByteSet after_json_string(",:]} \t\r\n");

/// One walk of a token trie beside a lexer.
class ReachWalk {
 public:
  ReachWalk(TextLexer& lexer, const Vocabulary& vocabulary, const ByteSet& follow,
            const LengthTable* table, Counts more)
      : lexer_(lexer), vocabulary_(vocabulary), follow_(follow), table_(table), more_(more) {}

  Reach run(LexState state) {
    reach_.all_plain = table_ == nullptr && lexer_.is_open(state);
    if (reach_.all_plain) reach_.longest = vocabulary_.longest_plain();
    // The vocabulary knows a plain token's length only when it starts a character.
    may_use_mask_ = lexer_.between_characters(state) || !lexer_.quoted();
    visit(reach_.all_plain ? vocabulary_.tokens_not_plain() : vocabulary_.all_tokens(), state, 0);
    for (LexState end = 0; end < is_end_state_.size(); ++end) {
      if (is_end_state_[end] != 0) reach_.end_states.push_back(end);
    }
    reach_.few.shrink_to_fit();
    reach_.exits.shrink_to_fit();
    return std::move(reach_);
  }

  std::size_t nodes_visited() const { return nodes_visited_; }

 private:
  void visit(const Vocabulary::Node& node, LexState state, std::uint32_t characters_before) {
    const Lexer::Row& row = lexer_.row(state);
    nodes_visited_ += node.child_count;
    for (const Vocabulary::Node& child : vocabulary_.children(node)) {
      const std::uint32_t entry = row.entries[child.byte];
      if (entry == 0) continue;
      const LexState next = entry / 2;
      const std::uint32_t characters = characters_before + entry % 2;
      if (table_ != nullptr && !fits(next, characters)) continue;
      const bool accepts = lexer_.accepts(next);
      if (child.token != Vocabulary::no_token) add(child.token, next, characters, accepts);
      if (child.child_count == 0) continue;
      if (accepts && !follow_.empty()) add_exits(child, characters);
      if (lexer_.goes_on(next)) visit(child, next, characters);
    }
  }

  bool fits(LexState state, std::uint32_t characters) {
    return characters <= more_.max && lexer_.fits(state, *table_, remaining(more_, characters));
  }

  void add(TokenId token, LexState end, std::uint32_t characters, bool accepts) {
    if (accepts && lexer_.quoted()) return reach_.closing.push_back({token, characters});
    if (end >= is_end_state_.size()) is_end_state_.resize(end + 16);
    is_end_state_[end] = 1;
    reach_.longest = std::max(reach_.longest, characters);
    if (reach_.few.size() >= few_tokens && may_use_mask_ &&
        (!lexer_.quoted() || allows(vocabulary_.plain(), token))) {
      if (reach_.many.empty()) reach_.many.resize(vocabulary_.mask_words());
      allow(reach_.many, token);
    } else {
      reach_.few.push_back({token, characters});
    }
  }

  void add_exits(const Vocabulary::Node& node, std::uint32_t characters) {
    for (const Vocabulary::Node& child : vocabulary_.children(node)) {
      if (follow_.has(child.byte)) reach_.exits.push_back({&child, characters, child.byte});
    }
  }

  TextLexer& lexer_;
  const Vocabulary& vocabulary_;
  const ByteSet follow_;
  const LengthTable* table_;
  const Counts more_;
  bool may_use_mask_ = false;
  Reach reach_;
  std::vector<std::uint8_t> is_end_state_;
  std::size_t nodes_visited_ = 0;
};

template <class T>
std::size_t capacity_bytes(const std::vector<T>& values) {
  return values.capacity() * sizeof(T) + 16;
}

}  // namespace

void Reach::allow_inside(std::span<std::uint64_t> mask, const Vocabulary& vocabulary,
                         Counts more) const {
  const std::uint64_t* short_enough = vocabulary.plain_up_to(more.max).data();
  if (all_plain) {
    for (std::size_t word = 0; word < mask.size(); ++word) mask[word] |= short_enough[word];
  } else if (more.max >= longest) {
    for (std::size_t word = 0; word < many.size(); ++word) mask[word] |= many[word];
  } else {
    for (std::size_t word = 0; word < many.size(); ++word) {
      mask[word] |= many[word] & short_enough[word];
    }
  }
  for (const Token& token : few) {
    if (token.characters <= more.max) allow(mask, token.id);
  }
  for (const Token& token : closing) {
    if (more.holds(token.characters)) allow(mask, token.id);
  }
}

TextScanner::TextScanner(const TextTerminal& terminal, const Vocabulary& vocabulary, Meter& meter)
    : lexer_(terminal.strings.automaton(), terminal.quoted, meter),
      vocabulary_(&vocabulary),
      meter_(&meter) {}

const Reach& TextScanner::reach(LexState state, const ByteSet& follow, const LengthTable* table,
                                Counts more) {
  ByteSet asked = follow;
  if (lexer_.quoted()) asked.add(after_json_string);
  const auto [follow_id, is_new] = follows_.intern(asked);
  if (is_new) meter_->charge(1, follows_.bytes_for(1));
  Reach& unlimited_reach = answer({state, follow_id, {}}, nullptr);
  if (table == nullptr) return unlimited_reach;

  // That answer serves whenever a token's own length is all that can rule it out.
  if (!unlimited_reach.need) {
    TextLexer::Need worst;
    if (unlimited_reach.all_plain) worst = lexer_.need_when_open(*table);
    for (const LexState end : unlimited_reach.end_states) worst.include(lexer_.need(end, *table));
    unlimited_reach.need = worst;
  }
  const TextLexer::Need need = *unlimited_reach.need;
  if ((more.min == 0 || need.stretches) &&
      (need.least == 0 || more.max >= unlimited_reach.longest + need.least)) {
    return unlimited_reach;
  }
  return answer({state, follow_id, more}, table);
}

Reach& TextScanner::answer(const Question& question, const LengthTable* table) {
  const std::uint32_t id = questions_.intern(question).id;
  answers_.resize(questions_.size());
  if (answers_[id] == nullptr) {
    meter_->check();
    ReachWalk walk(lexer_, *vocabulary_, follows_[question.follow].front(), table, question.more);
    answers_[id] = std::make_unique<Reach>(walk.run(question.state));
    const Reach& found = *answers_[id];
    meter_->charge(20 + walk.nodes_visited() / 4,
                   sizeof(Reach) + questions_.bytes_for(1) + capacity_bytes(found.many) +
                       capacity_bytes(found.few) + capacity_bytes(found.closing) +
                       capacity_bytes(found.exits) + capacity_bytes(found.end_states));
  }
  return *answers_[id];
}

TextScanner& Lexicon::scanner(const TextTerminal& terminal) {
  const Automaton& automaton = *terminal.strings.automaton();
  for (auto [known, end] = texts_.equal_range(automaton.hash()); known != end; ++known) {
    const TextLexer& lexer = known->second.lexer();
    if (lexer.quoted() == terminal.quoted &&
        (&lexer.automaton() == &automaton || lexer.automaton() == automaton)) {
      return known->second;
    }
  }
  return texts_
      .emplace(std::piecewise_construct, std::forward_as_tuple(automaton.hash()),
               std::forward_as_tuple(terminal, *vocabulary_, *meter_))
      ->second;
}

NumberLexer& Lexicon::lexer(const NumberSet& numbers) {
  return numbers_.try_emplace(numbers.identity(), numbers, *meter_).first->second;
}

}  // namespace troupe::grammar
