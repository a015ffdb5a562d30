#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "text/json/parse.hpp"
#include "text/template/chat_template.hpp"
#include "text/template/tool_prompt.hpp"
#include "text/utf8.hpp"

namespace troupe {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view use_override = "pass another template with --chat-template";
constexpr std::string_view fix_file = "repair the file or download the model again";

/// A template's text, and what to call it in a message.
struct Source {
  std::string text;
  std::string place;
};

struct Sources {
  std::optional<Source> usual;
  std::optional<Source> tool_use;
};

[[noreturn]] void refuse(std::string_view place, std::string_view cause, std::string_view remedy) {
  throw std::runtime_error(fmt::format("{}: {}; {}", place, cause, remedy));
}

/// True for a broken link too: reading it then reports the damage.
bool is_present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

bool has_tags(std::string_view text) {
  return text.find("{{") != std::string_view::npos || text.find("{%") != std::string_view::npos;
}

/// Null when the file is absent.
json::Value read_config(const fs::path& path) {
  if (!is_present(path)) return {};
  json::Value config;
  try {
    config = json::parse_file(path);
  } catch (const json::Error& error) {
    throw std::runtime_error(fmt::format("{}; {}", error.what(), fix_file));
  }
  if (!config.is_object()) refuse(path.string(), "it holds no JSON object", fix_file);
  return config;
}

/// Adds the tokens that `tokens` has no entry for yet. A null entry says that there is none.
void add_tokens(const json::Value& config, json::Object& tokens) {
  const auto add = [&](const std::string& name, const json::Value& token) {
    const json::Value& text = token.is_object() ? token["content"] : token;
    if ((text.is_string() || text.is_null()) &&
        std::ranges::count(tokens, name, &json::Member::first) == 0) {
      tokens.emplace_back(name, text);
    }
  };
  if (const json::Value& extra = config["extra_special_tokens"]; extra.is_object()) {
    for (const auto& [name, token] : extra.as_object()) add(name, token);
  }
  if (config.is_null()) return;
  for (const auto& [name, token] : config.as_object()) {
    if (name.ends_with("_token")) add(name, token);
  }
}

json::Object read_special_tokens(const fs::path& folder, const json::Value& config) {
  const json::Value map = read_config(folder / "special_tokens_map.json");
  // As in transformers, the map overrules only a configuration from before added_tokens_decoder.
  const bool is_legacy = config["added_tokens_decoder"].is_null();
  json::Object tokens;
  add_tokens(is_legacy ? map : config, tokens);
  add_tokens(is_legacy ? config : map, tokens);
  std::erase_if(tokens, [](const json::Member& token) { return token.second.is_null(); });
  return tokens;
}

std::optional<Source> read_source(const fs::path& path) {
  if (!is_present(path)) return std::nullopt;
  return Source{std::string(utf8::without_bom(json::read_file(path))), path.string()};
}

/// `entry` is the `chat_template` of a JSON file: absent, one template, or a list of named ones.
Sources sources_in(const json::Value& entry, const std::string& place) {
  Sources sources;
  if (entry.is_null() || entry == json::Value("")) return sources;
  if (entry.is_string()) return {.usual = Source{entry.as_string(), place}};
  if (!entry.is_array())
    refuse(place, "chat_template is neither a string nor a list", use_override);
  for (const json::Value& named : entry.as_array()) {
    if (!named["name"].is_string() || !named["template"].is_string()) {
      refuse(place, "an entry of chat_template lacks its name or template", use_override);
    }
    const std::string& name = named["name"].as_string();
    const Source source{named["template"].as_string(), fmt::format("{} ({})", place, name)};
    if (name == "default") sources.usual = source;
    if (name == "tool_use") sources.tool_use = source;
  }
  if (!sources.usual) refuse(place, "no chat template is named 'default'", use_override);
  return sources;
}

Sources model_sources(const fs::path& folder, const json::Value& config) {
  Sources files{read_source(folder / "chat_template.jinja"),
                read_source(folder / "additional_chat_templates" / "tool_use.jinja")};
  if (!files.usual)
    files.usual = read_source(folder / "additional_chat_templates" / "default.jinja");
  if (files.usual) return files;
  return sources_in(config["chat_template"], (folder / "tokenizer_config.json").string());
}

Sources override_sources(const std::string& given) {
  const fs::path path = given;
  if (!is_present(path)) {
    if (has_tags(given))
      return {.usual = Source{std::string(utf8::without_bom(given)), "--chat-template"}};
    refuse("--chat-template", fmt::format("there is no file '{}'", given),
           "give a Jinja file's path, or the template's text");
  }
  if (path.extension() != ".json") return {.usual = read_source(path)};
  Sources sources = sources_in(read_config(path)["chat_template"], given);
  if (!sources.usual) refuse(given, "it has no chat_template", use_override);
  return sources;
}

ChatTemplate compile(const Source& source, const json::Object& special_tokens) {
  try {
    ChatTemplate compiled(source.text, special_tokens);
    // Such as an empty file or a Git LFS pointer, which would be every conversation's prompt.
    if (!has_tags(source.text)) throw TemplateError("it is no chat template: it has no Jinja tag");
    return compiled;
  } catch (const TemplateError& error) {
    refuse(source.place, error.what(), use_override);
  }
}

json::Object gguf_special_tokens(const json::Value& metadata) {
  constexpr std::array<std::pair<const char*, const char*>, 6> roles{
      {{"bos_token", "bos"},
       {"eos_token", "eos"},
       {"unk_token", "unknown"},
       {"pad_token", "padding"},
       {"sep_token", "seperator"},  // GGUF's spelling.
       {"mask_token", "mask"}}};
  const json::Value& names = metadata["tokenizer.ggml.tokens"];
  json::Object tokens;
  for (const auto& [variable, role] : roles) {
    const json::Value& id = metadata[fmt::format("tokenizer.ggml.{}_token_id", role)];
    if (!id.is_integer() || !names.is_array()) continue;
    const auto index = static_cast<std::size_t>(id.as_integer());
    if (index >= names.as_array().size() || !names.as_array()[index].is_string()) continue;
    tokens.emplace_back(variable, utf8::sanitize(names.as_array()[index].as_string()));
  }
  return tokens;
}

Sources gguf_sources(const json::Value& metadata, const fs::path& file) {
  const auto read = [&](std::string_view key) -> std::optional<Source> {
    const json::Value& text = metadata[key];
    if (text.is_null() || text == json::Value("")) return std::nullopt;
    const std::string place = fmt::format("{} ({})", file.string(), key);
    if (!text.is_string()) refuse(place, "it is not a string", use_override);
    return Source{utf8::sanitize(text.as_string()), place};
  };
  Sources sources{read("tokenizer.chat_template"), read("tokenizer.chat_template.tool_use")};
  if (!sources.usual) sources.usual = read("tokenizer.chat_template.default");
  return sources;
}

PromptFormat format_of(json::Object special_tokens, const Sources& sources) {
  PromptFormat format{.special_tokens = std::move(special_tokens)};
  if (!sources.usual) return format;
  format.chat_template = compile(*sources.usual, format.special_tokens);
  if (sources.tool_use) {
    format.chat_template =
        format.chat_template->with_tool_use(compile(*sources.tool_use, format.special_tokens));
  }
  format.traits = find_traits(*format.chat_template);
  return format;
}

}  // namespace

PromptFormat load_prompt_format(const fs::path& folder, const std::string& template_override) {
  const json::Value config = read_config(folder / "tokenizer_config.json");
  return format_of(read_special_tokens(folder, config), template_override.empty()
                                                            ? model_sources(folder, config)
                                                            : override_sources(template_override));
}

PromptFormat load_prompt_format_from_gguf(const json::Value& metadata, const fs::path& file,
                                          const std::string& template_override) {
  return format_of(gguf_special_tokens(metadata), template_override.empty()
                                                      ? gguf_sources(metadata, file)
                                                      : override_sources(template_override));
}

RenderedPrompt PromptFormat::render(const Conversation& conversation) const {
  const std::optional<Conversation> spelled = spell_out_tools(conversation, traits);
  return chat_template->render(spelled ? *spelled : conversation);
}

}  // namespace troupe
