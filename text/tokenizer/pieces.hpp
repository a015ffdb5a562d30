#pragma once

// A vocabulary as SentencePiece lists it, and as GGUF does after it.

#include <cstdint>
#include <span>
#include <string_view>

#include "text/tokenizer/recipe.hpp"

namespace troupe::tokenizer {

enum class PieceType : std::uint8_t { normal = 1, unknown, control, user_defined, unused, byte };

/// Throws json::Error for a number that names no type.
PieceType piece_type(std::int64_t number);

struct Piece {
  std::string_view spelling;
  double score = 0;
  PieceType type = PieceType::normal;
};

/// A recipe with the vocabulary and the added tokens. A piece's id is its place.
Recipe recipe_of(std::span<const Piece> pieces, bool user_pieces_are_normalized);

}  // namespace troupe::tokenizer
