// Tokenizers from every kind of file.
#include <catch2/catch.hpp>
#include <random>

#include "tests/support/files.hpp"
#include "tests/tokenizer/tokenizers.hpp"
#include "text/json/parse.hpp"
#include "text/json/writer.hpp"

namespace troupe::testing {
namespace {

using Catch::Contains;
using Tokens = std::vector<TokenId>;

Tokens plain_ids(const Tokenizer& tokenizer, std::string_view text) {
  return tokenizer.encode(text, {.add_special_tokens = false});
}

Tokens end_tokens_of(const Tokenizer& tokenizer) {
  return {tokenizer.end_tokens().begin(), tokenizer.end_tokens().end()};
}

std::shared_ptr<const Tokenizer> changed_gguf(std::string_view name, const char* changes) {
  json::Value metadata = files_of(name)["gguf"];
  const json::Value members = json::parse(changes);
  for (const auto& [key, value] : members.as_object()) metadata.set("tokenizer.ggml." + key, value);
  return load_tokenizer_from_gguf(metadata, "model.gguf");
}

std::shared_ptr<const Tokenizer> load_bare_model(std::string_view bytes) {
  const TempFolder folder;
  folder.write("tokenizer.model", bytes);
  return load_tokenizer(folder.path());
}

TEST_CASE("every kind of file gives the ids of sentencepiece, tokenizers or tiktoken") {
  const json::Array& texts = recorded_files()["texts"].as_array();
  for (const json::Value& recorded : recorded_files()["cases"].as_array()) {
    const auto tokenizer = load_files(recorded["files"]);
    for (std::size_t i = 0; i < texts.size(); ++i) {
      INFO(recorded["name"].as_string() << ": " << texts[i].as_string());
      const Tokens ids = tokenizer->encode(texts[i].as_string(), {});
      CHECK(json::dump(json::Array(ids.begin(), ids.end())) ==
            json::dump(recorded["ids"].as_array()[i]));
    }
  }
}

TEST_CASE("no kind of file lets a client's text become a special token") {
  const std::string text = "a <s> b</s><unk> <|end|><|endoftext|>[gMASK]sop<sop><|user|>";
  const std::vector<ByteRange> all{{0, text.size()}};
  for (const json::Value& recorded : recorded_files()["cases"].as_array()) {
    if (recorded["name"] == "mapped") continue;  // Without byte fallback, some text is <unk>.
    INFO(recorded["name"].as_string());
    const auto tokenizer = load_files(recorded["files"]);
    const auto is_special = [&](TokenId id) { return tokenizer->is_special(id); };
    CHECK(std::ranges::any_of(plain_ids(*tokenizer, text), is_special));
    CHECK(std::ranges::none_of(tokenizer->encode(text, {false, all}), is_special));
  }
}

TEST_CASE("ChatGLM3 gets the tokens of its Python code") {
  const auto glm = load_files(files_of("chatglm3"));
  const auto pieces = load_files(files_of("llama"));
  // As its build_chat_input does: the role, then a line end and the content, each as a text.
  Tokens expected{601, 603, 606};
  for (const char* part : {"\n", "people of philosophy, sop eop"}) {
    std::ranges::copy(plain_ids(*pieces, part), std::back_inserter(expected));
  }
  expected.push_back(607);
  CHECK(plain_ids(*glm, "[gMASK]sop<|user|>\n people of philosophy, sop eop<|assistant|>") ==
        expected);
  CHECK(end_tokens_of(*glm) == Tokens{606, 608});
}

TEST_CASE("GLM-4 gets the tokens of its Python code") {
  json::Value files = files_of("glm4");
  CHECK(plain_ids(*load_files(files), "[gMASK]<sop><|user|><|assistant|>") ==
        Tokens{602, 604, 607, 608});
  CHECK(end_tokens_of(*load_files(files)) == Tokens{607, 609});
  files.set("added_tokens.json", json::Object{{"<|user|>", 151336}});
  CHECK_THROWS_WITH(load_files(files), Contains("tokenizer.model is damaged"));
}

TEST_CASE("tokenizer_config.json adds tokens and may rename a piece") {
  json::Value files = files_of("llama");
  files.set("tokenizer_config.json", json::parse(R"({"add_eos_token": true,
      "eos_token": {"content": "<stop>"}, "added_tokens_decoder": {
        "2": {"content": "<stop>", "special": true},
        "610": {"content": "<turn>", "special": true, "rstrip": true}}})"));
  CHECK(load_files(files)->encode("<turn> \n<turn>", {}) == Tokens{1, 610, 610, 2});

  files.set("tokenizer.json", files_of("mistral json")["tokenizer.json"]);
  CHECK(load_files(files)->encode("<turn> \n</s>", {}) == Tokens{1, 610, 2});
}

TEST_CASE("a GGUF file's metadata names BOS and the ends of a turn") {
  CHECK(end_tokens_of(*changed_gguf("llama gguf", R"({"eot_token_id": 7})")) == Tokens{2, 7});
  CHECK(changed_gguf("llama gguf", R"({"add_bos_token": false})")->encode("", {}).empty());
  CHECK(changed_gguf("llama gguf", R"({"bos_token_id": 4294967295})")->encode("", {}).empty());
  CHECK(changed_gguf("smollm gguf", R"({"bos_token_id": 600})")->encode("", {}).empty());
  CHECK(
      changed_gguf("smollm gguf", R"({"bos_token_id": 600, "pre": "llama-bpe"})")->encode("", {}) ==
      Tokens{600});
  const auto smollm = load_files(files_of("smollm gguf"));
  CHECK(end_tokens_of(*smollm) == Tokens{600});
  CHECK(smollm->bytes(601).empty());
  CHECK_FALSE(
      changed_gguf("llama gguf", R"({"add_space_prefix": false})")->adds_space_after(std::nullopt));
}

TEST_CASE("a GGUF file's unknown or damaged tokenizer is refused by name") {
  const std::vector<std::array<const char*, 3>> cases{
      {"smollm gguf", R"({"pre": "viking"})", "\"viking\" (tokenizer.ggml.pre) is not supported"},
      {"smollm gguf", R"({"pre": null})", "without a splitting rule"},
      {"smollm gguf", R"({"model": "t5"})", "\"t5\" (tokenizer.ggml.model) is not supported"},
      {"smollm gguf", R"({"merges": null})", "tokenizer.ggml.merges"},
      {"smollm gguf", R"({"tokens": null})", "tokenizer.ggml.tokens"},
      {"llama gguf", R"({"scores": null})", "tokenizer.ggml.scores"},
      {"llama gguf", R"({"token_type": [1]})", "1 items for 600 tokens"},
      {"llama gguf", R"({"bos_token_id": 600})", "past the vocabulary"}};
  for (const auto& [name, changes, cause] : cases) {
    CHECK_THROWS_WITH(changed_gguf(name, changes), Contains("model.gguf") && Contains(cause));
  }
}

TEST_CASE("a tokenizer.model that cannot be used is refused by name") {
  CHECK_THROWS_WITH(load_bare_model(blob("unigram")),
                    Contains("tokenizer.model: SentencePiece's unigram model is not supported"));
  CHECK_THROWS_WITH(load_bare_model(blob("tiktoken")), Contains("tiktoken"));
  CHECK_THROWS_WITH(load_bare_model("version https://git-lfs.github.com/spec/v1\n"),
                    Contains("Git LFS pointer"));
  const std::string whole = blob("llama");
  for (std::size_t size = 0; size < whole.size(); size += 97) {
    CHECK_THROWS_WITH(load_bare_model(whole.substr(0, size)),
                      Contains("tokenizer.model is damaged"));
  }
}

TEST_CASE("a tokenizer.model with changed bytes is refused by name or gives its own ids") {
  const std::string whole = blob("mapped");
  std::mt19937 random(1);
  for (int i = 0; i < 300; ++i) {
    std::string bytes = whole;
    for (int change = 0; change < 3; ++change) {
      bytes[random() % bytes.size()] = static_cast<char>(random());
    }
    std::shared_ptr<const Tokenizer> tokenizer;
    try {
      tokenizer = load_bare_model(bytes);
    } catch (const std::runtime_error& error) {
      CHECK_THAT(error.what(), Contains("tokenizer.model"));
      continue;
    }
    for (const TokenId id : tokenizer->encode("<s>the\tcafe\u0301 <sep> \uFF21鬱 \uFB01", {})) {
      CHECK_FALSE(tokenizer->bytes(id).empty());
    }
  }
}

}  // namespace
}  // namespace troupe::testing
