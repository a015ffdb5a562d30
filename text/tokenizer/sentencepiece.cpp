#include "text/tokenizer/sentencepiece.hpp"

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

namespace troupe::tokenizer {
namespace {

/// One field of a Protocol Buffers message.
struct WireField {
  std::uint64_t number = 0;
  std::uint64_t integer = 0;
  std::string_view bytes;
};

std::string_view take_bytes(std::string_view& rest, std::uint64_t size) {
  if (size > rest.size()) throw json::Error("it ends in the middle of a field");
  const std::string_view bytes = rest.substr(0, size);
  rest.remove_prefix(size);
  return bytes;
}

std::uint64_t take_varint(std::string_view& rest) {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<std::uint8_t>(take_bytes(rest, 1)[0]);
    value |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  throw json::Error("a number has more than 64 bits");
}

WireField take_field(std::string_view& rest) {
  const std::uint64_t tag = take_varint(rest);
  WireField field{.number = tag >> 3};
  const std::uint64_t wire_type = tag & 7;
  if (wire_type == 0) {
    field.integer = take_varint(rest);
  } else if (wire_type == 2) {
    const std::uint64_t size = take_varint(rest);
    field.bytes = take_bytes(rest, size);
  } else if (wire_type == 1 || wire_type == 5) {
    const std::string_view bytes = take_bytes(rest, wire_type == 1 ? 8 : 4);
    std::memcpy(&field.integer, bytes.data(), bytes.size());
  } else {
    throw json::Error("it is no SentencePiece model");
  }
  return field;
}

// The fields' numbers are those of sentencepiece_model.proto.

Piece read_piece(std::string_view message) {
  Piece piece;
  while (!message.empty()) {
    const auto [number, integer, bytes] = take_field(message);
    if (number == 1) piece.spelling = bytes;
    if (number == 2) piece.score = std::bit_cast<float>(static_cast<std::uint32_t>(integer));
    if (number == 3) piece.type = piece_type(static_cast<std::int64_t>(integer));
  }
  return piece;
}

void read_trainer_spec(std::string_view message, SentencePieceFile& file) {
  constexpr std::array model_types{"unknown", "unigram", "BPE", "word", "character"};
  std::uint64_t model_type = 1;
  while (!message.empty()) {
    const auto [number, integer, bytes] = take_field(message);
    if (number == 3) model_type = integer < model_types.size() ? integer : 0;
    if (number == 24 && integer != 0) throw Unsupported("treat_whitespace_as_suffix");
    if (number == 35) file.byte_fallback = integer != 0;
    if (number == 46) file.bos = bytes;
    if (number == 47) file.eos = bytes;
  }
  if (model_type != 2) {
    throw Unsupported(fmt::format("SentencePiece's {} model", model_types[model_type]));
  }
}

void read_normalizer_spec(std::string_view message, SentencePieceFile& file) {
  while (!message.empty()) {
    const auto [number, integer, bytes] = take_field(message);
    if (number == 2) file.character_map = bytes;
    if (number == 3) file.add_dummy_prefix = integer != 0;
    if (number == 4) file.remove_extra_whitespaces = integer != 0;
    if (number == 5 && integer == 0) throw Unsupported("escape_whitespaces = false");
  }
}

}  // namespace

SentencePieceFile read_sentencepiece(std::string_view bytes) {
  SentencePieceFile file;
  std::optional<std::string_view> trainer_spec;
  std::optional<std::string_view> normalizer_spec;
  while (!bytes.empty()) {
    const WireField field = take_field(bytes);
    // One more than the limit is enough to be refused for it.
    if (field.number == 1 && file.pieces.size() <= max_vocabulary_size) {
      file.pieces.push_back(read_piece(field.bytes));
    }
    if (field.number == 2) trainer_spec = field.bytes;
    if (field.number == 3) normalizer_spec = field.bytes;
  }
  // They come last, so a file that was cut between two fields lacks them.
  if (!trainer_spec || !normalizer_spec) throw json::Error("it ends before its settings");
  read_trainer_spec(*trainer_spec, file);
  read_normalizer_spec(*normalizer_spec, file);
  return file;
}

}  // namespace troupe::tokenizer
