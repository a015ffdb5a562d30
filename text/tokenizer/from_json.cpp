#include "text/tokenizer/from_json.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "text/tokenizer/spelling.hpp"

namespace troupe::tokenizer {
namespace {

void refuse_other_models(const json::Value& config) {
  // The oldest files have no type.
  if (!config["type"].is_null() && string_field(config, "type") != "BPE") {
    throw Unsupported(fmt::format("the model type {:?}", string_field(config, "type")));
  }
  const json::Value& dropout = config["dropout"];
  if (!dropout.is_null() && !(dropout.is_number() && dropout.as_number() == 0)) {
    throw Unsupported("BPE with dropout");
  }
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!config[affix].is_null() && !string_field(config, affix).empty()) {
      throw Unsupported(fmt::format("BPE with {}", affix));
    }
  }
}

BpeSource read_model(const json::Value& config) {
  refuse_other_models(config);
  BpeSource model{.entries = read_field(config, "vocab", read_vocabulary),
                  .merges = &array_field(config, "merges"),
                  .fuse_unknown = bool_field(config, "fuse_unk"),
                  .byte_fallback = bool_field(config, "byte_fallback"),
                  .ignore_merges = bool_field(config, "ignore_merges")};
  read_field(config, "unk_token", [&](const json::Value& name) {
    if (name.is_null()) return;
    const json::Value& id = config["vocab"][name.as_string()];
    if (id.is_null()) {
      throw json::Error(fmt::format("{:?} is not in the vocabulary", name.as_string()));
    }
    model.unknown = as_token_id(id);
  });
  return model;
}

/// An added token that the vocabulary holds too gets the id from there.
std::vector<AddedToken> read_added_tokens(const json::Value& list, const BpeSource& model) {
  std::vector<AddedToken> tokens;
  if (list.is_null()) return tokens;
  for (const json::Value& config : list.as_array()) {
    tokens.push_back(read_added_token(config, read_field(config, "id", as_token_id)));
  }
  FlatMap<std::string_view, AddedToken*> by_content(tokens.size());
  for (AddedToken& token : tokens) by_content.set(token.content, &token);
  for (const BpeSource::Entry& entry : model.entries) {
    if (const auto* token = by_content.find(entry.spelling)) (*token)->id = entry.id;
  }
  return tokens;
}

/// A token's bytes follow from the alphabet, so a decoder may do only what that implies.
void check_decoder(const json::Value& config, Alphabet alphabet) {
  if (config.is_null()) return;
  const std::string_view type = string_field(config, "type");
  if (type == "Sequence") {
    for (const json::Value& part : array_field(config, "decoders")) check_decoder(part, alphabet);
    return;
  }
  const bool restores_spaces = (type == "Replace" && config["pattern"]["String"] == space_mark &&
                                config["content"] == " ") ||
                               (type == "Metaspace" && config["replacement"] == space_mark);
  const bool strips_prefix = type == "Strip" && config["content"] == " " && config["stop"] == 0;
  const bool is_implied =
      alphabet == Alphabet::characters
          ? restores_spaces || strips_prefix || type == "ByteFallback" || type == "Fuse"
          : type == "ByteLevel";
  if (!is_implied) throw Unsupported(fmt::format("the decoder {:?}", type));
}

}  // namespace

std::vector<BpeSource::Entry> read_vocabulary(const json::Value& vocabulary) {
  if (vocabulary.as_object().empty()) throw json::Error("it is empty");
  std::vector<BpeSource::Entry> entries;
  entries.reserve(vocabulary.as_object().size());
  for (const auto& [spelling, id] : vocabulary.as_object()) {
    entries.push_back({spelling, as_token_id(id)});
  }
  return entries;
}

Recipe json_recipe(const json::Value& file) {
  Recipe recipe{.model = read_field(file, "model", read_model)};
  within("added_tokens",
         [&] { recipe.added = read_added_tokens(file["added_tokens"], recipe.model); });
  within("normalizer", [&] { recipe.normalizer = Normalizer(file["normalizer"]); });
  within("pre_tokenizer", [&] { recipe.pre_tokenizer = PreTokenizer(file["pre_tokenizer"]); });
  recipe.frame = read_field(file, "post_processor", read_post_processor);
  if (recipe.pre_tokenizer.is_byte_level()) {
    if (recipe.model.byte_fallback) throw Unsupported("byte_fallback together with ByteLevel");
  } else if (recipe.normalizer.marks_spaces() || recipe.pre_tokenizer.marks_spaces()) {
    recipe.model.alphabet = Alphabet::characters;
  } else {
    throw Unsupported("BPE without a ByteLevel pre-tokenizer or \"▁\" for spaces");
  }
  within("decoder", [&] { check_decoder(file["decoder"], recipe.model.alphabet); });
  return recipe;
}

}  // namespace troupe::tokenizer
