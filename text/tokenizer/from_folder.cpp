// The tokenizer in a model's folder, from whichever files it has.
#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "text/json/parse.hpp"
#include "text/tokenizer/families.hpp"
#include "text/tokenizer/from_json.hpp"
#include "text/tokenizer/sentencepiece.hpp"
#include "text/tokenizer/spelling.hpp"
#include "text/utf8.hpp"

namespace troupe {
namespace tokenizer {
namespace {

namespace fs = std::filesystem;

/// True for a broken link too: reading it then reports the damage.
bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

std::string contents_of(const fs::path& path) {
  std::string bytes;
  try {
    bytes = json::read_file(path);
  } catch (const json::Error& error) {
    throw std::runtime_error(
        fmt::format("{}; download it from the model's repository", error.what()));
  }
  if (bytes.starts_with("version https://git-lfs")) {
    throw std::runtime_error(
        fmt::format("{} is a Git LFS pointer, not the file; run `git lfs pull`, or download the "
                    "model with `troupe pull`",
                    path.string()));
  }
  return bytes;
}

/// Returns `read` of a JSON file, or of null if the file is absent.
template <class Read>
auto reading_json(const fs::path& path, Read read) {
  return reading(path.string(), [&] {
    return read(is_there(path) ? json::parse_config(contents_of(path)) : json::Value());
  });
}

/// Without their line ends, and without the empty ones.
std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  for (text = utf8::without_bom(text); !text.empty();) {
    const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
    if (end > 0) lines.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return lines;
}

TokenId parse_id(std::string_view text) {
  std::int64_t id = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), id);
  if (error != std::errc() || end != text.end()) {
    throw json::Error(fmt::format("{:?} is not an id", text.substr(0, 40)));
  }
  return as_token_id(id);
}

/// What the files beside a bare vocabulary say.
struct Settings {
  std::string tokenizer_class;
  std::string model_type;
  std::vector<AddedToken> added;
  std::vector<std::string> special_names;
  std::optional<std::string> bos;
  std::optional<std::string> eos;
  std::optional<bool> add_bos;
  std::optional<bool> add_prefix_space;
  bool add_eos = false;
  bool legacy = true;  // SentencePiece sees each stretch between added tokens as a text.
};

std::vector<AddedToken> configured_tokens(const json::Value& config) {
  return read_field(config, "added_tokens_decoder", [](const json::Value& by_id) {
    std::vector<AddedToken> tokens;
    if (by_id.is_null()) return tokens;
    for (const auto& [id, token] : by_id.as_object()) {
      tokens.push_back(read_added_token(token, parse_id(id)));
    }
    return tokens;
  });
}

void read_special_names(const json::Value& config, Settings& settings) {
  if (config.is_null()) return;
  for (const auto& [key, value] : config.as_object()) {
    if (!key.ends_with("_token") && !key.ends_with("_special_tokens")) continue;
    for (const json::Value& token : value.is_array() ? value.as_array() : json::Array{value}) {
      const json::Value& name = token.is_object() ? token["content"] : token;
      if (!name.is_string() || name.as_string().empty()) continue;
      settings.special_names.push_back(name.as_string());
      if (key == "bos_token") settings.bos = name.as_string();
      if (key == "eos_token") settings.eos = name.as_string();
    }
  }
}

Settings read_settings(const fs::path& folder) {
  Settings settings;
  reading_json(folder / "config.json", [&](const json::Value& config) {
    if (config["model_type"].is_string()) settings.model_type = config["model_type"].as_string();
  });
  reading_json(folder / "added_tokens.json", [&](const json::Value& ids) {
    if (ids.is_null()) return;
    for (const auto& [content, id] : ids.as_object()) {
      settings.added.push_back({.id = as_token_id(id), .content = content});
    }
  });
  reading_json(folder / "special_tokens_map.json",
               [&](const json::Value& map) { read_special_names(map, settings); });
  reading_json(folder / "tokenizer_config.json", [&](const json::Value& config) {
    const auto flag = [&config](std::string_view name) {
      return config[name].is_null() ? std::nullopt : std::optional(bool_field(config, name));
    };
    if (!config["tokenizer_class"].is_null()) {
      settings.tokenizer_class = string_field(config, "tokenizer_class");
    }
    std::ranges::move(configured_tokens(config), std::back_inserter(settings.added));
    read_special_names(config, settings);
    settings.add_bos = flag("add_bos_token");
    settings.add_prefix_space = flag("add_prefix_space");
    settings.add_eos = flag("add_eos_token").value_or(false);
    settings.legacy = flag("legacy").value_or(true);
  });
  return settings;
}

std::optional<TokenId> find_token(const Recipe& recipe, std::string_view name) {
  if (const AddedToken* token = recipe.find_added(name)) return token->id;
  const auto entry = std::ranges::find(recipe.model.entries, name, &BpeSource::Entry::spelling);
  return entry == recipe.model.entries.end() ? std::nullopt : std::optional(entry->id);
}

/// Adds the settings' tokens and the frame around a text. The arguments are the family's defaults.
void apply_settings(Settings settings, std::string_view bos, std::string_view eos, bool add_bos,
                    Recipe& recipe) {
  // These tokenizers look for added tokens before they normalize, whatever the flag says.
  for (AddedToken& token : settings.added) token.normalized = false;
  for (const AddedToken& token : recipe.added) {
    if (token.special) settings.special_names.push_back(token.content);
  }
  recipe.overrule(std::move(settings.added));

  settings.special_names.emplace_back(eos);
  FlatMap<std::string_view, bool> is_named(settings.special_names.size());
  for (const std::string& name : settings.special_names) is_named.set(name, true);
  FlatMap<TokenId, bool> is_added(recipe.added.size());
  for (AddedToken& token : recipe.added) {
    is_added.set(token.id, true);
    if (is_named.find(token.content) == nullptr) continue;
    token.special = true;
    token.normalized = false;
  }
  for (const auto& [spelling, id, score] : recipe.model.entries) {
    if (is_named.find(spelling) == nullptr || is_added.find(id) != nullptr) continue;
    recipe.added.push_back({.id = id, .content = std::string(spelling), .special = true});
  }

  const std::optional<TokenId> bos_id = find_token(recipe, settings.bos ? *settings.bos : bos);
  const std::optional<TokenId> eos_id = find_token(recipe, settings.eos ? *settings.eos : eos);
  if (bos_id && settings.add_bos.value_or(add_bos)) recipe.frame.before = {*bos_id};
  if (eos_id && settings.add_eos) recipe.frame.after = {*eos_id};
}

std::shared_ptr<const Tokenizer> from_sentencepiece(std::string_view bytes, Settings settings) {
  const SentencePieceFile file = read_sentencepiece(bytes);
  Recipe recipe = recipe_of(file.pieces, /*user_pieces_are_normalized=*/true);
  recipe.model.alphabet = Alphabet::characters;
  recipe.model.fuse_unknown = true;
  recipe.model.byte_fallback = file.byte_fallback;

  std::vector<AddedToken> unmapped = recipe.added;
  std::erase_if(unmapped, [](const AddedToken& token) { return !token.normalized; });
  PieceNormalizer normalizer{.prefix = settings.legacy ? PrefixSpace::always : PrefixSpace::first,
                             .squeeze_spaces = file.remove_extra_whitespaces,
                             .map = CharacterMap(file.character_map),
                             .unmapped = AddedTokenFinder(std::move(unmapped))};
  if (!file.add_dummy_prefix || !settings.add_prefix_space.value_or(true)) {
    normalizer.prefix = PrefixSpace::never;
  }
  recipe.normalizer = Normalizer(std::move(normalizer));

  if (settings.tokenizer_class == "ChatGLMTokenizer" || settings.model_type == "chatglm") {
    // Its Python code decides; tokenizer_config.json repeats a few of the tokens, as not special.
    recipe.overrule(glm_tokens(Glm::chatglm3, static_cast<TokenId>(file.pieces.size())));
    use_glm_conventions(Glm::chatglm3, recipe);
  } else {
    apply_settings(std::move(settings), file.bos, file.eos, /*add_bos=*/true, recipe);
  }
  return make_tokenizer(std::move(recipe));
}

/// Its lines hold a token in base64 and the token's rank, which is also its id.
bool is_tiktoken(std::string_view bytes) {
  bytes = utf8::without_bom(bytes);
  const std::size_t space = bytes.substr(0, 64).find(' ');
  return space != std::string_view::npos && space > 0 && decode_base64(bytes.substr(0, space));
}

std::shared_ptr<const Tokenizer> from_tiktoken(std::string_view bytes, Settings settings) {
  // The splitting rule and the special tokens are in Python code, so the family must be known.
  if (settings.tokenizer_class != "ChatGLM4Tokenizer" && settings.model_type != "chatglm") {
    throw Unsupported(
        "a tiktoken vocabulary of another family than GLM-4, without tokenizer.json,");
  }
  const std::vector<std::string_view> lines = lines_of(bytes);
  std::vector<std::string> spellings(lines.size());
  Recipe recipe{.model = {.alphabet = Alphabet::raw_bytes}};
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const std::size_t space = lines[i].find(' ');
    spellings[i] = decode_base64(lines[i].substr(0, space)).value_or("");
    if (space == std::string_view::npos || spellings[i].empty()) {
      throw json::Error(fmt::format("line {} is not a token in base64 and its rank", i + 1));
    }
    const TokenId id = parse_id(lines[i].substr(space + 1));
    recipe.model.entries.push_back({spellings[i], id, -static_cast<double>(id)});
  }
  use_byte_level_rule("glm4", recipe);
  const TokenId count = as_token_id(lines.size());
  recipe.overrule(glm_tokens(Glm::glm4, count));
  for (const AddedToken& token : settings.added) {
    const AddedToken* known = recipe.find_added(token.content);
    if (known != nullptr && known->id != token.id) {
      throw json::Error(fmt::format("its {} tokens give {} the id {}, not {}", count, token.content,
                                    known->id, token.id));
    }
  }
  apply_settings(std::move(settings), "", "<|endoftext|>", /*add_bos=*/false, recipe);
  use_glm_conventions(Glm::glm4, recipe);
  return make_tokenizer(std::move(recipe));
}

/// The splitting rule that goes with vocab.json and merges.txt.
std::string_view rule_for(const Settings& settings) {
  const std::string& name =
      settings.tokenizer_class.empty() ? settings.model_type : settings.tokenizer_class;
  if (name.starts_with("Qwen2Tokenizer") || name.starts_with("qwen")) return "qwen2";
  if (name.starts_with("GPT2Tokenizer") || name == "gpt2") return "gpt-2";
  throw Unsupported(fmt::format("the tokenizer of {:?} without tokenizer.json", name));
}

std::shared_ptr<const Tokenizer> from_vocab_and_merges(const fs::path& folder) {
  Settings settings = read_settings(folder);
  const fs::path merges_path = folder / "merges.txt";
  const std::string merges_text = contents_of(merges_path);
  const std::vector<std::string_view> lines = lines_of(merges_text);
  const json::Array merges(lines.begin(), lines.end());
  return reading_json(folder / "vocab.json", [&](const json::Value& vocabulary) {
    Recipe recipe{.model = {.entries = read_vocabulary(vocabulary), .merges = &merges}};
    if (settings.add_prefix_space.value_or(false)) {
      recipe.pre_tokenizer =
          PreTokenizer(json::Object{{"type", "ByteLevel"}, {"use_regex", false}});
    }
    use_byte_level_rule(rule_for(settings), recipe);
    apply_settings(std::move(settings), "<|endoftext|>", "<|endoftext|>", /*add_bos=*/false,
                   recipe);
    return reading(merges_path.string(), [&] {
      if (merges.empty()) throw json::Error("it is empty");
      return make_tokenizer(std::move(recipe));
    });
  });
}

/// transformers adds the tokens that only tokenizer_config.json lists.
void add_missing_tokens(std::vector<AddedToken> tokens, Recipe& recipe) {
  std::vector<bool> is_taken(max_vocabulary_size);
  for (const BpeSource::Entry& entry : recipe.model.entries) is_taken[entry.id] = true;
  for (const AddedToken& token : recipe.added) is_taken[token.id] = true;
  std::erase_if(tokens, [&](const AddedToken& token) { return is_taken[token.id]; });
  recipe.overrule(std::move(tokens));
}

std::shared_ptr<const Tokenizer> from_tokenizer_json(const fs::path& folder) {
  std::vector<AddedToken> configured =
      reading_json(folder / "tokenizer_config.json", configured_tokens);
  return reading_json(folder / "tokenizer.json", [&](const json::Value& file) {
    Recipe recipe = json_recipe(file);
    add_missing_tokens(std::move(configured), recipe);
    if (recipe.find_added("[gMASK]") != nullptr && recipe.find_added("<sop>") != nullptr) {
      const Frame frame = recipe.frame;  // The file knows this much.
      use_glm_conventions(Glm::glm4, recipe);
      recipe.frame = frame;
    }
    return make_tokenizer(std::move(recipe));
  });
}

}  // namespace
}  // namespace tokenizer

std::shared_ptr<const Tokenizer> load_tokenizer(const std::filesystem::path& folder) {
  using namespace tokenizer;
  if (is_there(folder / "tokenizer.json")) return from_tokenizer_json(folder);
  if (const fs::path path = folder / "tokenizer.model"; is_there(path)) {
    const std::string bytes = contents_of(path);
    const auto read = is_tiktoken(bytes) ? from_tiktoken : from_sentencepiece;
    return reading(path.string(), [&] { return read(bytes, read_settings(folder)); });
  }
  if (is_there(folder / "vocab.json")) return from_vocab_and_merges(folder);
  throw std::runtime_error(fmt::format(
      "{} has no tokenizer.json, tokenizer.model or vocab.json; download the tokenizer from the "
      "model's repository, or write it with transformers' save_pretrained",
      folder.string()));
}

}  // namespace troupe
