#include <catch2/catch.hpp>

#include "tests/template/support.hpp"

namespace troupe::testing {
namespace {

using Catch::Contains;

std::string prompt_from(const TempFolder& folder, const std::string& template_override = "",
                        const json::Value& tools = {}) {
  const PromptFormat format = load_prompt_format(folder.path(), template_override);
  return format.chat_template.value()
      .render({.messages = question().messages, .tools = tools})
      .text;
}

TEST_CASE("a GGUF file's metadata gives templates and special tokens") {
  json::Value metadata =
      json::Object{{"tokenizer.ggml.tokens", json::Array{"<unk>", "<s>", "</s>"}},
                   {"tokenizer.ggml.bos_token_id", 1},
                   {"tokenizer.ggml.eos_token_id", 2},
                   {"tokenizer.ggml.padding_token_id", -1}};
  const auto load = [&](const std::string& given) {
    return load_prompt_format_from_gguf(metadata, "m.gguf", given);
  };
  CHECK_FALSE(load("").chat_template);

  metadata.set("tokenizer.chat_template", "{{ bos_token }}{{ pad_token }}{{ eos_token }}");
  metadata.set("tokenizer.chat_template.tool_use", "{{ tools | length }} tool");
  Conversation chat{.messages = {json::Object{{"role", "user"}, {"content", "hi"}}}};
  CHECK(load("").chat_template->render(chat).text == "<s></s>");
  CHECK(load("{{ eos_token }}").chat_template->render(chat).text == "</s>");
  chat.tools = json::Array{json::Object{{"type", "function"}}};
  CHECK(load("").chat_template->render(chat).text == "1 tool");

  metadata.set("tokenizer.chat_template", "{{");
  CHECK_THROWS_WITH(load(""), Catch::Contains("m.gguf (tokenizer.chat_template)") &&
                                  Catch::Contains("--chat-template"));
}

TEST_CASE("a base model has no template") {
  const TempFolder folder;
  CHECK_FALSE(load_prompt_format(folder.path(), "").chat_template);
  folder.write("tokenizer_config.json", R"({"chat_template": null, "eos_token": "e"})");
  const PromptFormat format = load_prompt_format(folder.path(), "");
  CHECK_FALSE(format.chat_template);
  CHECK(format.special_tokens == json::Object{{"eos_token", "e"}});
}

TEST_CASE("the override goes before chat_template.jinja, and that before the configuration") {
  const TempFolder folder;
  folder.write("tokenizer_config.json", R"({"chat_template": "{{ 'config' }}"})");
  CHECK(prompt_from(folder) == "config");
  folder.write("chat_template.jinja", "{{ 'file' }}");
  CHECK(prompt_from(folder) == "file");
  folder.write("mine.txt", "{{ 'mine' }}");
  CHECK(prompt_from(folder, folder.path() / "mine.txt") == "mine");
  CHECK(prompt_from(folder, folder.path() / "tokenizer_config.json") == "config");
  CHECK(prompt_from(folder, "{{ 'a/b' }}" + std::string(5000, '.')).starts_with("a/b."));
}

TEST_CASE("tool_use is chosen when there are tools") {
  const TempFolder folder;
  folder.write("tokenizer_config.json", R"({"chat_template": [
      {"name": "rag", "template": "{% broken"}, {"name": "tool_use", "template": "{{ 'tools' }}"},
      {"name": "default", "template": "{{ 'plain' }}"}]})");
  CHECK(prompt_from(folder) == "plain");
  CHECK(prompt_from(folder, "", json::Array{}) == "tools");
  CHECK(prompt_from(folder, "{{ 'mine' }}", json::Array{}) == "mine");
  folder.write("chat_template.jinja", "{{ 'file' }}");
  CHECK(prompt_from(folder, "", json::Array{}) == "file");
  folder.write("additional_chat_templates/tool_use.jinja", "{{ 'tool file' }}");
  CHECK(prompt_from(folder, "", json::Array{}) == "tool file");
}

TEST_CASE("special tokens come from both files") {
  const TempFolder folder;
  const std::string source =
      "{{ [bos_token, eos_token, unk_token, pad_token, image_token, add_bos_token] | join(',') }}";
  const std::string tokens =
      R"("bos_token": {"__type": "AddedToken", "content": "B"}, "eos_token": "E",
      "pad_token": null, "add_bos_token": true, "extra_special_tokens": {"image_token": "I"}})";
  folder.write("special_tokens_map.json",
               R"({"eos_token": {"content": "e"}, "unk_token": "u", "pad_token": "p"})");
  folder.write("tokenizer_config.json", R"({"added_tokens_decoder": {}, )" + tokens);
  CHECK(prompt_from(folder, source) == "B,E,u,,I,");
  folder.write("tokenizer_config.json", "{" + tokens);
  CHECK(prompt_from(folder, source) == "B,e,u,p,I,");
}

TEST_CASE("files with a BOM and CRLF work as clean ones") {
  const TempFolder folder;
  folder.write("tokenizer_config.json", "\xEF\xBB\xBF{\r\n\"bos_token\": \"<s>\"\r\n}\r\n");
  folder.write("chat_template.jinja",
               "\xEF\xBB\xBF{% if true %}\r\n{{ bos_token }}\r\n{{ 'a\r\nb' }}{% endif %}.\r\n");
  CHECK(prompt_from(folder) == "<s>\na\nb.");
  CHECK(prompt_from(folder, folder.path() / "chat_template.jinja") == "<s>\na\nb.");
}

TEST_CASE("a damaged file is named, with the remedy") {
  const auto [name, bytes, cause,
              remedy] = GENERATE(table<std::string, std::string, std::string, std::string>({
      {"chat_template.jinja", "\n{% import 'x' %}", "line 2: the tag 'import'", "--chat-template"},
      {"chat_template.jinja", "", "no Jinja tag", "--chat-template"},
      {"tokenizer_config.json", R"({"chat_template": "{{"})", "lacks its '}}'", "--chat-template"},
      {"tokenizer_config.json", R"({"chat_template": 5})", "neither", "--chat-template"},
      {"tokenizer_config.json", R"({"chat_template": [5]})", "lacks its name", "--chat-template"},
      {"tokenizer_config.json", R"({"chat_template": []})", "'default'", "--chat-template"},
      {"tokenizer_config.json", "{", "not valid JSON", "download"},
      {"special_tokens_map.json", "[]", "no JSON object", "download"},
  }));
  const TempFolder folder;
  folder.write(name, bytes);
  CHECK_THROWS_WITH(prompt_from(folder), Contains(name) && Contains(cause) && Contains(remedy));
  if (remedy == "--chat-template") CHECK(prompt_from(folder, "{{ 1 }}") == "1");
}

TEST_CASE("an override that names no readable file is no template") {
  const TempFolder folder;
  CHECK_THROWS_WITH(prompt_from(folder, "templates/mine.jinja"),
                    Contains("no file 'templates/mine.jinja'"));
  CHECK_THROWS_WITH(prompt_from(folder, "chatml"), Contains("no file 'chatml'"));
  CHECK_THROWS_WITH(prompt_from(folder, folder.path()), Contains("Is a directory"));
}

}  // namespace
}  // namespace troupe::testing
