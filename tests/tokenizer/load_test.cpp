#include <catch2/catch.hpp>
#include <random>

#include "tests/support/files.hpp"
#include "tests/tokenizer/tokenizers.hpp"
#include "text/json/parse.hpp"
#include "text/tokenizer/regex.hpp"

namespace troupe::testing {
namespace {

using Catch::Contains;

std::string small_file() {
  return json::read_file(fixture("tokenizer/small_tokenizer.json"));
}

json::Value with_pattern(std::string_view pattern) {
  const json::Object split{
      {"type", "Split"}, {"pattern", json::Object{{"Regex", pattern}}}, {"behavior", "Isolated"}};
  const json::Array stages{split, json::Object{{"type", "ByteLevel"}}};
  return json::Object{
      {"pre_tokenizer", json::Object{{"type", "Sequence"}, {"pretokenizers", stages}}}};
}

TEST_CASE("an unsupported feature is refused by name") {
  const std::vector<std::pair<const char*, const char*>> cases{
      {R"({"model": {"type": "Unigram"}})", "Unigram"},
      {R"({"model": {"byte_fallback": true}})", "byte_fallback"},
      {R"({"model": {"dropout": 0.1}})", "dropout"},
      {R"({"model": {"end_of_word_suffix": "</w>"}})", "end_of_word_suffix"},
      {R"({"model": {"continuing_subword_prefix": "##"}})", "continuing_subword_prefix"},
      {R"({"normalizer": {"type": "Sequence", "normalizers": [{"type": "Strip"}]}})", "Strip"},
      {R"({"pre_tokenizer": {"type": "Metaspace", "replacement": "_"}})", "Metaspace"},
      {R"({"pre_tokenizer": null})", "without a ByteLevel"},
      {R"({"pre_tokenizer": {"type": "Sequence",
          "pretokenizers": [{"type": "ByteLevel"}, {"type": "Digits"}]}})",
       "\"Digits\" after ByteLevel"},
      {R"({"post_processor": {"type": "RobertaProcessing"}})", "RobertaProcessing"},
      {R"({"post_processor": {"type": "TemplateProcessing", "single": []}})", "0 times"},
      {R"({"decoder": {"type": "Sequence", "decoders": [{"type": "Fuse"}]}})", "Fuse"}};
  for (const auto& [changes, name] : cases) {
    CHECK_THROWS_WITH(small_tokenizer(json::parse(changes)),
                      Contains("tokenizer.json") && Contains(name) && Contains("not supported"));
  }
}

TEST_CASE("a pattern that PCRE2 would read differently is refused") {
  for (const char* pattern :
       {R"(\h)", R"(\w+)", R"(\xE9)", "[a[b]]", "[a-z&&b]", "a{1,3}+", "a{2}?", "a{,3}", "(?m:.)",
        R"(\p{Nonsense})", R"(\p)", "(a", "a\\"}) {
    INFO(pattern);
    CHECK_THROWS_WITH(small_tokenizer(with_pattern(pattern)), Contains("Split pattern"));
  }
}

TEST_CASE("the hand-written rules for ASCII split as their patterns do") {
  const std::array fragments{"a",  "Z", "s", "0", "12", " ", " ", "\t", "\v",     "\r",     "\n",
                             "\n", "'", "-", "{", "@",  "é", "٣", "—",  "\u2003", "\u0085", "\x1C"};
  for (const auto pattern :
       {tokenizer::gpt2_pattern, tokenizer::llama3_pattern, tokenizer::qwen2_pattern}) {
    const auto quick = tokenizer::Regex::from_oniguruma(pattern);
    const auto plain = tokenizer::Regex::from_oniguruma("(?:" + std::string(pattern) + ")");
    std::mt19937 random(1);
    for (int i = 0; i < 30'000; ++i) {
      std::string text;
      for (auto left = 1 + random() % 5; left > 0; --left) {
        text += fragments[random() % fragments.size()];
      }
      if (quick.find(text, 0) != plain.find(text, 0)) FAIL(pattern << " on " << text);
    }
    CHECK(tokenizer::AsciiRule::of(pattern)->match_size(" word.") == 5);
  }
}

TEST_CASE("a pattern that repeats a group handles a long word") {
  const auto tokenizer = small_tokenizer(with_pattern("(?:a|b|cd)+"));
  const std::string word(1'000'000, 'a');
  std::size_t size = 0;
  for (const TokenId id : tokenizer->encode(word, {})) size += tokenizer->bytes(id).size();
  CHECK(size == word.size() + 1);  // With ByteLevel's leading space.
}

TEST_CASE("damage is reported with the field and the remedy") {
  const std::vector<std::pair<const char*, const char*>> cases{
      {R"({"model": {"vocab": null}})", "model: vocab"},
      {R"({"model": {"vocab": {}}})", "vocab: it is empty"},
      {R"({"model": {"vocab": {"a": -1}}})", "the id -1"},
      {R"({"model": {"vocab": {"a": 4000000000}}})", "the id 4000000000"},
      {R"({"model": {"vocab": {"a": 0, "b": 0}}})", "two tokens have the id 0"},
      {R"({"model": {"merges": ["a"]}})", "merges: \"a\" is not a pair"},
      {R"({"model": {"merges": [["a"]]}})", "1 parts"},
      {R"({"model": {"merges": [["a", "x\ny"]]}})", R"("x\ny" is not in the vocabulary)"},
      {R"({"model": {"merges": ["unmergeable a"]}})", "\"unmergeablea\" is not in"},
      {R"({"model": {"unk_token": "<unk>"}})", "unk_token"},
      {R"({"model": {"ignore_merges": "yes"}})", "ignore_merges"},
      {R"({"added_tokens": [{"id": 7}]})", "added_tokens: content"},
      {R"({"added_tokens": [{"id": 7, "content": "<new>"}]})", "two tokens have the id 7"},
      {R"({"normalizer": 3})", "normalizer: type"},
      {R"({"pre_tokenizer": {"type": "Split"}})", "pre_tokenizer: pattern"},
      {R"({"post_processor": {"type": "TemplateProcessing",
          "single": [{"SpecialToken": {"id": "x"}}]}})",
       "special_tokens lacks \"x\""},
      {R"({"post_processor": {"type": "TemplateProcessing",
          "single": [{"SpecialToken": {"id": "x"}}, {"Sequence": {"id": "A"}}],
          "special_tokens": {"x": {"ids": [9999]}}}})",
       "past the vocabulary"}};
  for (const auto& [changes, cause] : cases) {
    CHECK_THROWS_WITH(small_tokenizer(json::parse(changes)),
                      Contains("tokenizer.json is damaged") && Contains(cause) &&
                          Contains("download it again") && !Contains("\n"));
  }
}

TEST_CASE("a missing, cut or foreign file is named") {
  const TempFolder empty;
  CHECK_THROWS_WITH(load_tokenizer(empty.path()),
                    Contains("tokenizer.json") && Contains("download"));
  for (const std::string& text : {std::string(), small_file().substr(0, 5000), std::string("[]")}) {
    CHECK_THROWS_WITH(load_text(text), Contains("tokenizer.json is damaged"));
  }
  CHECK_THROWS_WITH(load_text("version https://git-lfs.github.com/spec/v1\n"),
                    Contains("tokenizer.json is a Git LFS pointer"));
}

TEST_CASE("a file with a BOM and CRLF loads like a clean one") {
  const auto saved = load_text("\xEF\xBB\xBF{\r\n" + small_file().substr(1) + "\r\n");
  CHECK(saved->encode("the boats", {}) == load_text(small_file())->encode("the boats", {}));
}

TEST_CASE("truncation and padding saved in the file do not apply") {
  const auto tokenizer = small_tokenizer(json::parse(
      R"({"truncation": {"max_length": 1}, "padding": {"strategy": {"Fixed": 99}, "pad_id": 0}})"));
  CHECK(tokenizer->encode("<s><s>", {}) == std::vector<TokenId>{0, 0});
}

TEST_CASE("a file with a changed byte is refused by name or gives ids in its vocabulary") {
  const std::string clean = small_file();
  std::mt19937 random(1);
  for (int i = 0; i < 300; ++i) {
    std::string text = clean;
    // The small fields are all near the start.
    text[random() % (i % 2 == 0 ? 2000 : text.size())] = "09az\"\\[{-\xC3"[random() % 10];
    std::shared_ptr<const Tokenizer> tokenizer;
    try {
      tokenizer = load_text(text);
    } catch (const std::runtime_error& error) {
      CHECK_THAT(error.what(), Contains("tokenizer.json"));
      continue;
    }
    for (const TokenId id : tokenizer->encode("<s>the word <left> 鬱", {})) {
      CHECK_FALSE(tokenizer->bytes(id).empty());
    }
  }
}

}  // namespace
}  // namespace troupe::testing
