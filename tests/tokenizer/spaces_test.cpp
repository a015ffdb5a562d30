// SentencePiece's prefix space.
#include <catch2/catch.hpp>
#include <random>

#include "tests/tokenizer/tokenizers.hpp"
#include "text/tokenizer/detokenizer.hpp"

namespace troupe::testing {
namespace {

constexpr EncodeOptions as_continuation{.add_special_tokens = false, .is_continuation = true};

std::string spaced_text(std::mt19937& random) {
  const std::array fragments{"a", "the", " ", "  ", "\n", "é", "鬱", "🦜", "{\"", "</s>"};
  std::string text;
  for (auto count = random() % 9; count > 0; --count) text += fragments[random() % 10];
  return text;
}

std::string streamed(const Tokenizer& tokenizer, std::string_view output, std::string_view lead) {
  Detokenizer detokenizer(tokenizer, /*skip_special_tokens=*/false);
  detokenizer.drop_lead(lead);
  std::string text;
  for (const TokenId id : tokenizer.encode(output, as_continuation)) text += detokenizer.push(id);
  return text + detokenizer.finish();
}

TEST_CASE("a completion keeps its first space, and a chat reply does not") {
  const auto llama = load_files(files_of("llama"));
  CHECK(streamed(*llama, " the end", "") == " the end");
  CHECK(streamed(*llama, " the end", llama->reply_lead()) == "the end");
  CHECK(streamed(*llama, "the end", llama->reply_lead()) == "the end");
  CHECK(streamed(*llama, "   code", llama->reply_lead()) == "  code");

  const auto glm = load_files(files_of("chatglm3"));
  CHECK(streamed(*glm, " \n 你好 \n ", glm->reply_lead()) == "你好 \n ");
  CHECK(streamed(*glm, " a\n b", glm->reply_lead()) == "a\n b");
  CHECK(load_files(files_of("gemma json"))->reply_lead().empty());
  CHECK(smollm2().reply_lead().empty());
}

TEST_CASE("a continuation's tokens spell exactly its text") {
  for (const char* name : {"llama", "not legacy", "llama gguf", "llama2 json", "mistral json",
                           "metaspace always", "gemma json"}) {
    const auto tokenizer = load_files(files_of(name));
    std::mt19937 random(1);
    for (int i = 0; i < 200; ++i) {
      const std::string text = spaced_text(random);
      INFO(name);
      REQUIRE(streamed(*tokenizer, text, "") == text);
    }
  }
  CHECK(streamed(*load_files(files_of("mapped")), "  a  a ", "") == "  a  a ");
}

TEST_CASE("detokenize drops the spaces that encode adds") {
  for (const char* name :
       {"llama", "not legacy", "llama gguf", "llama2 json", "mistral json", "gemma json"}) {
    const auto tokenizer = load_files(files_of(name));
    INFO(name);
    CHECK(detokenize(*tokenizer, tokenizer->encode("the end", {}), true) == "the end");
    std::mt19937 random(2);
    for (int i = 0; i < 200; ++i) {
      // Metaspace gives " a" and "a" the same ids.
      const std::string text =
          (name == std::string("mistral json") ? "a" : "") + spaced_text(random);
      const auto ids = tokenizer->encode(text, {.add_special_tokens = false});
      REQUIRE(detokenize(*tokenizer, ids, false) == text);
    }
  }
}

// In quadratic time these would outlast the suite's time limit.
TEST_CASE("SentencePiece encodes a very long text without spaces whole") {
  for (const char* name : {"llama", "llama2 json"}) {
    const auto tokenizer = load_files(files_of(name));
    for (const char* part : {"a", "今天天气很好", "\n", " "}) {
      std::string text;
      while (text.size() < 500'000) text += part;
      INFO(name << ": " << part);
      CHECK((detokenize(*tokenizer, tokenizer->encode(text, {}), true) == text));
    }
  }
}

}  // namespace
}  // namespace troupe::testing
