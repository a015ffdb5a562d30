#include "text/tokenizer/detokenizer.hpp"

#include <catch2/catch.hpp>

#include "tests/support/files.hpp"
#include "tests/tokenizer/tokenizers.hpp"
#include "text/json/parse.hpp"
#include "text/utf8.hpp"

namespace troupe::testing {
namespace {

/// Token `i` is the `i`th piece.
class Pieces final : public Tokenizer {
 public:
  Pieces(std::string_view bytes, std::size_t piece_size) : bytes_(bytes), piece_size_(piece_size) {}

  std::vector<TokenId> encode(std::string_view, const EncodeOptions&) const override { return {}; }
  std::string_view bytes(TokenId id) const override {
    return bytes_.substr(id * piece_size_, piece_size_);
  }
  bool is_special(TokenId) const override { return false; }
  std::optional<TokenId> find(std::string_view) const override { return std::nullopt; }
  int size() const override {
    return static_cast<int>((bytes_.size() + piece_size_ - 1) / piece_size_);
  }

 private:
  std::string_view bytes_;
  std::size_t piece_size_;
};

TEST_CASE("the pieces joined equal Python's decoding at every cut") {
  const json::Value cases = json::parse_file(fixture("tokenizer/recorded_utf8.json"));
  for (const json::Value& recorded : cases.as_array()) {
    std::string bytes;
    for (const json::Value& expected : recorded["cuts"].as_array()) {
      bytes += static_cast<char>(recorded["bytes"].as_array()[bytes.size()].as_integer());
      for (const std::size_t piece_size : {1, 2, 3, 8}) {
        const Pieces pieces(bytes, piece_size);
        Detokenizer detokenizer(pieces, false);
        std::string joined;
        for (TokenId id = 0; id < pieces.size(); ++id) {
          const std::string text = detokenizer.push(id);
          REQUIRE(utf8::sanitize(text) == text);
          joined += text;
        }
        REQUIRE(joined + detokenizer.finish() == expected.as_string());
      }
    }
  }
}

TEST_CASE("only an unfinished character is held back") {
  const Pieces pieces("a\xF0\x9F\xA6\x9C\xFF", 2);
  Detokenizer detokenizer(pieces, false);
  CHECK(detokenizer.push(0) == "a");
  CHECK(detokenizer.push(1).empty());
  CHECK(detokenizer.push(2) == "🦜\uFFFD");
  CHECK(detokenizer.push(0) == "a");
  CHECK(detokenizer.finish() == "\uFFFD");
  CHECK(detokenizer.finish().empty());
}

TEST_CASE("special tokens are skipped on request, and ids past the vocabulary always") {
  std::vector<TokenId> ids = smollm2().encode("<|im_start|> 鬱<|im_end|>", {});
  ids.push_back(smollm2().size());
  CHECK(detokenize(smollm2(), ids, false) == "<|im_start|> 鬱<|im_end|>");
  CHECK(detokenize(smollm2(), ids, true) == " 鬱");
}

}  // namespace
}  // namespace troupe::testing
