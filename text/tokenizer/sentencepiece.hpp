#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "text/tokenizer/pieces.hpp"

namespace troupe::tokenizer {

/// What encoding needs of SentencePiece's tokenizer.model. It points into the file's contents.
struct SentencePieceFile {
  std::vector<Piece> pieces;
  bool byte_fallback = false;
  std::string_view bos = "<s>";
  std::string_view eos = "</s>";
  std::string_view character_map;
  bool add_dummy_prefix = true;
  bool remove_extra_whitespaces = true;
};

/// Throws json::Error, or Unsupported for a model that is not BPE.
SentencePieceFile read_sentencepiece(std::string_view bytes);

}  // namespace troupe::tokenizer
