#include "text/tokenizer/pieces.hpp"

#include <cmath>

#include "text/utf8.hpp"

namespace troupe::tokenizer {

PieceType piece_type(std::int64_t number) {
  if (number < 1 || number > static_cast<int>(PieceType::byte)) {
    throw json::Error(fmt::format("{} is no type of token", number));
  }
  return static_cast<PieceType>(number);
}

Recipe recipe_of(std::span<const Piece> pieces, bool user_pieces_are_normalized) {
  if (pieces.size() > max_vocabulary_size) {
    throw Unsupported(fmt::format("a vocabulary of more than {} tokens", max_vocabulary_size));
  }
  Recipe recipe;
  recipe.model.entries.reserve(pieces.size());
  for (TokenId id = 0; id < std::ssize(pieces); ++id) {
    const auto [spelling, score, type] = pieces[id];
    if (type == PieceType::unused || spelling.empty()) continue;
    if (std::isnan(score)) throw json::Error(fmt::format("the score of token {} is NaN", id));
    if (type == PieceType::normal || type == PieceType::byte) {
      recipe.model.entries.push_back({spelling, id, score});
      continue;
    }
    const bool is_users = type == PieceType::user_defined;
    // Half a character must not be found in a text: what is left would not be UTF-8.
    recipe.added.push_back({.id = id,
                            .content = std::string(spelling),
                            .special = !is_users,
                            .normalized = is_users && user_pieces_are_normalized,
                            .found_in_text = utf8::sanitize(spelling) == spelling});
    if (type == PieceType::unknown && !recipe.model.unknown) recipe.model.unknown = id;
  }
  return recipe;
}

}  // namespace troupe::tokenizer
