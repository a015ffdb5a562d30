#include "actors/model.hpp"

#include <catch2/catch.hpp>

#include "tests/support/files.hpp"

namespace troupe::testing {
namespace {

struct TokenizerFolder : TempFolder {
  TokenizerFolder() {
    std::filesystem::create_symlink(real_model_folder() / "tokenizer.json",
                                    path() / "tokenizer.json");
  }
};

TEST_CASE("the end of a turn may be named in any one file") {
  const auto [file, content, ids] = GENERATE(table<std::string, std::string, std::vector<TokenId>>({
      {"generation_config.json", R"({"eos_token_id": [2, 7]})", {2, 7}},
      {"generation_config.json", "\xEF\xBB\xBF{\r\n\"eos_token_id\": 7\r\n}", {7}},
      {"config.json", R"({"eos_token_id": 5})", {5}},
      {"tokenizer_config.json", R"({"eos_token": "<|im_end|>"})", {2}},
  }));
  const TokenizerFolder folder;
  folder.write(file, content);
  CHECK(load_text_model(folder.path(), "").stop_ids == ids);
}

TEST_CASE("sampling defaults come from generation_config.json") {
  const TokenizerFolder folder;
  folder.write("generation_config.json",
               R"({"temperature": 0.7, "top_k": 20, "top_p": 0.8, "repetition_penalty": 1.05,
                   "min_p": null})");
  const SamplingParams params = load_text_model(folder.path(), "").default_sampling;
  CHECK(params.temperature == 0.7);
  CHECK(params.top_k == 20);
  CHECK(params.top_p == 0.8);
  CHECK(params.min_p == 0);
  CHECK(params.repetition_penalty == 1.05);
}

TEST_CASE("a damaged generation_config.json is named") {
  const TokenizerFolder folder;
  folder.write("generation_config.json",
               GENERATE("{", R"({"top_p": "high"})", R"({"eos_token_id": "</s>"})"));
  CHECK_THROWS_WITH(load_text_model(folder.path(), ""), Catch::Contains("generation_config.json"));
}

}  // namespace
}  // namespace troupe::testing
