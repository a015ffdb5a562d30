#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "text/grammar/grammar.hpp"
#include "text/grammar/masks/text_lexer.hpp"
#include "text/grammar/masks/vocabulary.hpp"

namespace troupe::grammar {

/// Where the vocabulary leads from one state of a text, whatever grammar the text stands in.
struct Reach {
  struct Token {
    TokenId id;
    std::uint32_t characters;
  };
  /// The terminal may end before this node's byte; the parser decides on its subtree.
  struct Exit {
    const Vocabulary::Node* node;
    std::uint32_t characters;
    std::uint8_t byte;
  };

  // Tokens that stay inside. In quotes, `many` holds only plain ones.
  bool all_plain = false;
  std::vector<std::uint64_t> many;
  std::vector<Token> few;

  std::vector<Token> closing;  // Their last byte is the closing quote.
  std::vector<Exit> exits;

  std::vector<LexState> end_states;  // Of the tokens that stay inside, but for `all_plain`.
  std::uint32_t longest = 0;         // In characters.
  std::optional<TextLexer::Need> need;

  /// Adds to `mask` the tokens that do not pass the terminal's end.
  void allow_inside(std::span<std::uint64_t> mask, const Vocabulary& vocabulary, Counts more) const;
};

/// A text terminal's lexer, with what has been learned about the vocabulary from its states.
class TextScanner {
 public:
  TextScanner(const TextTerminal& terminal, const Vocabulary& vocabulary, Meter& meter);

  TextLexer& lexer() { return lexer_; }

  /// `follow` holds the bytes that may come after the terminal. With a `table`, the text must end
  /// after `more` characters.
  const Reach& reach(LexState state, const ByteSet& follow, const LengthTable* table, Counts more);

 private:
  struct Question {
    LexState state = 0;
    std::uint32_t follow = 0;
    Counts more;

    bool operator==(const Question&) const = default;
  };

  Reach& answer(const Question& question, const LengthTable* table);

  TextLexer lexer_;
  const Vocabulary* vocabulary_;
  Meter* meter_;
  Interner<ByteSet> follows_;
  Interner<Question> questions_;
  std::vector<std::unique_ptr<Reach>> answers_;
};

/// Terminals with the same content share a lexer, across grammars.
class Lexicon {
 public:
  Lexicon(const Vocabulary& vocabulary, Meter& meter) : vocabulary_(&vocabulary), meter_(&meter) {}

  TextScanner& scanner(const TextTerminal& terminal);
  NumberLexer& lexer(const NumberSet& numbers);

 private:
  const Vocabulary* vocabulary_;
  Meter* meter_;
  std::unordered_multimap<std::uint64_t, TextScanner> texts_;
  std::unordered_map<std::string, NumberLexer> numbers_;
};

}  // namespace troupe::grammar
