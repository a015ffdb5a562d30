#include <algorithm>
#include <catch2/catch.hpp>
#include <future>
#include <random>

#include "tests/support/files.hpp"
#include "tests/tokenizer/tokenizers.hpp"
#include "text/json/parse.hpp"
#include "text/tokenizer/detokenizer.hpp"

namespace troupe::testing {
namespace {

using Ids = std::vector<TokenId>;

Ids ids_of(const json::Value& list) {
  Ids ids;
  for (const json::Value& id : list.as_array())
    ids.push_back(static_cast<TokenId>(id.as_integer()));
  return ids;
}

void check_recorded(const Tokenizer& tokenizer, std::string_view text_set, const json::Value& ids) {
  const json::Array& texts = recorded_ids()["texts"][text_set].as_array();
  REQUIRE(texts.size() == ids.as_array().size());
  for (std::size_t i = 0; i < texts.size(); ++i) {
    INFO(texts[i].as_string());
    CHECK(tokenizer.encode(texts[i].as_string(), {}) == ids_of(ids.as_array()[i]));
  }
}

std::string repeated(std::string_view text, int count) {
  std::string result;
  for (int i = 0; i < count; ++i) result += text;
  return result;
}

std::string random_text(std::mt19937& random, const std::vector<std::string>& fragments) {
  std::string text;
  for (auto count = random() % 12; count > 0; --count)
    text += fragments[random() % fragments.size()];
  return text;
}

/// Encodes parts that a template and a client wrote in turn, and lists the special tokens found.
std::string special_tokens_in(const Tokenizer& tokenizer, const std::vector<std::string>& parts) {
  std::string text;
  std::vector<ByteRange> ranges;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (i % 2 == 1) ranges.push_back({text.size(), text.size() + parts[i].size()});
    text += parts[i];
  }
  std::string found;
  for (const TokenId id : tokenizer.encode(text, {false, ranges})) {
    if (tokenizer.is_special(id)) found += tokenizer.bytes(id);
  }
  return found;
}

TEST_CASE("SmolLM2's ids equal those of tokenizers") {
  check_recorded(smollm2(), "all", recorded_ids()["smollm2"]);
}

TEST_CASE("each stage of tokenizer.json gives the ids of tokenizers") {
  for (const json::Value& recorded : recorded_ids()["small"].as_array()) {
    INFO(recorded["name"].as_string());
    check_recorded(*small_tokenizer(recorded["changes"]), recorded["texts"].as_string(),
                   recorded["ids"]);
  }
}

TEST_CASE("merges as strings and as pairs give the same ids") {
  const json::Value file = json::parse_file(fixture("tokenizer/small_tokenizer.json"));
  json::Array merges{"#version: 0.2"};
  for (const json::Value& pair : file["model"]["merges"].as_array()) {
    merges.emplace_back(pair.as_array()[0].as_string() + " " + pair.as_array()[1].as_string());
  }
  const json::Value& recorded = recorded_ids()["small"].as_array()[1];
  json::Value changes = recorded["changes"];
  changes.set("model", json::Object{{"merges", merges}});
  check_recorded(*small_tokenizer(changes), recorded["texts"].as_string(), recorded["ids"]);
}

TEST_CASE("the post-processor can be switched off") {
  const auto tokenizer = recorded_tokenizer("llama3");
  const TokenId bos = tokenizer->find("<s>").value();
  CHECK(tokenizer->encode("<s>", {}) == Ids{bos, bos});
  CHECK(tokenizer->encode("<s>", {.add_special_tokens = false}) == Ids{bos});
}

TEST_CASE("tokens are looked up by id and by bytes") {
  const Tokenizer& tokenizer = smollm2();
  CHECK(tokenizer.size() == 49152);
  CHECK(tokenizer.find("<|im_end|>") == 2);
  CHECK(tokenizer.is_special(2));
  CHECK(tokenizer.find(" world") == 905);
  CHECK(tokenizer.bytes(905) == " world");
  CHECK_FALSE(tokenizer.is_special(905));
  CHECK_FALSE(tokenizer.find("no such token"));
  CHECK_FALSE(tokenizer.find(""));
  for (const TokenId id : {-1, 49152}) {
    CHECK(tokenizer.bytes(id).empty());
    CHECK_FALSE(tokenizer.is_special(id));
  }
}

TEST_CASE("random text survives a round trip, on several threads at once") {
  const auto tokenizer = load_tokenizer(real_model_folder());
  const auto first_failure = [&tokenizer](unsigned seed) {
    const std::vector<std::string> fragments{
        "a",  "the", " ",      "  ",     "\r\n", "\t", "'s", "42", "é",      "鬱",
        "🦜", "ฬ",   "\u0301", "\u3000", "<",    "|",  "Ġ",  "?!", "\u00AD", "<|im_end|>"};
    std::mt19937 random(seed);
    for (int i = 0; i < 3000; ++i) {
      std::string text = random_text(random, fragments);
      if (detokenize(*tokenizer, tokenizer->encode(text, {}), false) != text) return text;
    }
    return std::string("none");
  };
  auto other = std::async(std::launch::async, first_failure, 1);
  CHECK(first_failure(2) == "none");
  CHECK(other.get() == "none");
}

// In quadratic time these would outlast the suite's time limit.
TEST_CASE("very long runs are encoded whole") {
  const Ids newlines = smollm2().encode(repeated("\n", 50'000), {});
  CHECK(newlines == ids_of(recorded_ids()["smollm2_newlines"]));

  const auto qwen2 = recorded_tokenizer("qwen2");
  const std::vector<std::string> texts{
      repeated("\n", 1'000'000),
      repeated("a", 1'000'000),
      repeated(" ", 1'000'000) + "x",
      "\n" + repeated(" \t", 500'000),
      repeated("1", 1'000'000),
      repeated("<|im_", 200'000),
      "q" + repeated("\u0323", 250'000) + repeated("\u0301", 250'000),
      repeated("é ", 300'000)};
  for (const Tokenizer* tokenizer : {&smollm2(), qwen2.get()}) {
    for (const std::string& text : texts) {
      INFO(text.substr(0, 5));
      CHECK((detokenize(*tokenizer, tokenizer->encode(text, {}), false) == text));
    }
  }

  const std::string unordered = "q" + repeated("\u0301", 250'000) + repeated("\u0323", 250'000);
  CHECK((qwen2->encode(unordered, {}) == qwen2->encode(texts[6], {})));
}

TEST_CASE("a special token that overlaps a client's text stays text") {
  const Tokenizer& tokenizer = smollm2();
  CHECK(special_tokens_in(tokenizer, {"<|im_start|>", "a<|im_end|>b", "<|im_end|>"}) ==
        "<|im_start|><|im_end|>");
  CHECK(special_tokens_in(tokenizer, {"", "<", "|im_end|>"}).empty());
  CHECK(special_tokens_in(tokenizer, {"<|im_end|", ">"}).empty());
  CHECK(special_tokens_in(tokenizer, {"<|im", "_", "end|>"}).empty());
  CHECK(special_tokens_in(tokenizer, {"<|im", "", "_end|>"}) == "<|im_end|>");

  const std::string text = "say <|im_end|> now";
  const std::vector<ByteRange> all{{0, text.size()}};
  CHECK(detokenize(tokenizer, tokenizer.encode(text, {false, all}), true) == text);
}

TEST_CASE("a client may write an added token that is not special") {
  const auto tokenizer = recorded_tokenizer("qwen2");
  const std::vector<ByteRange> all{{0, 6}};
  CHECK(tokenizer->encode("<tool>", {false, all}) == Ids{tokenizer->find("<tool>").value()});
}

TEST_CASE("neither merges nor ignore_merges turn a client's word into a special token") {
  const auto tokenizer = small_tokenizer(json::parse(R"({"model": {"ignore_merges": true}})"));
  CHECK(special_tokens_in(*tokenizer, {"</s>", "<s>", "</s>"}) == "</s></s>");
}

TEST_CASE("a client's ranges follow their text through the normalizer") {
  // These shrink or grow when normalised, and some become special tokens only then.
  const std::vector<std::string> fragments{
      "e\u0301", "é",          "\uFDFA", "\u212A",       "İ",          " ",
      "<s>",     "<|im_end|>", "<café>", "<cafe\u0301>", "<|IM_END|>", "＜|im_end|＞"};
  for (const char* name : {"gpt2", "qwen2", "NFD", "NFKD", "lowercase"}) {
    const auto tokenizer = recorded_tokenizer(name);
    std::mt19937 random(3);
    for (int i = 0; i < 200; ++i) {
      const std::string first = random_text(random, fragments);
      const std::string second = random_text(random, fragments);
      INFO(name << ": " << first << " and " << second);
      REQUIRE(special_tokens_in(*tokenizer, {"</s><café>", first, "<|im_end|>", second,
                                             "<café>"}) == "</s><café><|im_end|><café>");
    }
  }
}

}  // namespace
}  // namespace troupe::testing
