// The tokenizer in a GGUF file's metadata.
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "text/tokenizer/families.hpp"
#include "text/tokenizer/pieces.hpp"

namespace troupe {
namespace tokenizer {
namespace {

/// A GGUF file has one field for the end of a turn where generation_config.json had a list, and
/// converters often leave it empty.
constexpr std::array usual_end_tokens{"<|im_end|>",    "<|eot_id|>",      "<|eom_id|>",   "<|end|>",
                                      "<end_of_turn>", "<|end_of_text|>", "<|endoftext|>"};

/// Some converters type these as ordinary pieces, and a chat template's would then be plain text.
bool marks_turns(std::string_view spelling) {
  return spelling == "<start_of_turn>" || spelling == "<|im_start|>" ||
         std::ranges::count(usual_end_tokens, spelling) > 0;
}

/// Null when the key is absent.
const json::Array* list_for_tokens(const json::Value& metadata, std::string_view key,
                                   std::size_t tokens) {
  if (metadata[key].is_null()) return nullptr;
  const json::Array& list = array_field(metadata, key);
  if (list.size() != tokens) {
    throw json::Error(fmt::format("{} has {} items for {} tokens", key, list.size(), tokens));
  }
  return &list;
}

std::vector<Piece> gguf_pieces(const json::Value& metadata) {
  const json::Array& tokens = array_field(metadata, "tokenizer.ggml.tokens");
  const json::Array* scores = list_for_tokens(metadata, "tokenizer.ggml.scores", tokens.size());
  const json::Array* types = list_for_tokens(metadata, "tokenizer.ggml.token_type", tokens.size());
  std::vector<Piece> pieces(tokens.size());
  for (std::size_t id = 0; id < pieces.size(); ++id) {
    Piece& piece = pieces[id];
    within("tokenizer.ggml.tokens", [&] {
      piece.spelling = tokens[id].as_string();
      if (scores != nullptr) piece.score = (*scores)[id].as_number();
      if (types != nullptr) piece.type = piece_type((*types)[id].as_integer());
    });
    if (piece.type == PieceType::normal && piece.spelling.starts_with('<') &&
        marks_turns(piece.spelling)) {
      piece.type = PieceType::control;
    }
    // Converters fill the embedding's spare rows with these, of whatever type.
    if (piece.spelling.starts_with("[PAD") && piece.spelling == fmt::format("[PAD{}]", id)) {
      piece.type = PieceType::unused;
    }
  }
  return pieces;
}

/// Converters write "none" as -1, or as that in 32 unsigned bits.
std::optional<TokenId> gguf_id(const json::Value& metadata, std::string_view role) {
  return read_field(metadata, fmt::format("tokenizer.ggml.{}_token_id", role),
                    [](const json::Value& value) -> std::optional<TokenId> {
                      if (value.is_null() || value == -1 || value == 0xFFFFFFFF) return {};
                      return as_token_id(value);
                    });
}

void use_gguf_pieces(const json::Value& metadata, Recipe& recipe) {
  if (metadata["tokenizer.ggml.scores"].is_null()) {
    throw json::Error("it lacks tokenizer.ggml.scores");
  }
  recipe.model.alphabet = Alphabet::characters;
  recipe.model.fuse_unknown = true;
  recipe.model.byte_fallback = true;
  const bool adds_space = bool_field(metadata, "tokenizer.ggml.add_space_prefix",
                                     metadata["general.architecture"] != "gemma3");
  recipe.normalizer = Normalizer(PieceNormalizer{
      .prefix = adds_space ? PrefixSpace::always : PrefixSpace::never,
      .squeeze_spaces = bool_field(metadata, "tokenizer.ggml.remove_extra_whitespaces")});
  if (metadata["general.architecture"] != "phi3") return;
  // GGUF has no place for this flag of Phi-3's tokenizer.json.
  for (AddedToken& token : recipe.added) {
    token.rstrip =
        token.content != "<unk>" && token.content != "<s>" && token.content != "<|endoftext|>";
  }
}

Recipe gguf_recipe(const json::Value& metadata) {
  const std::string_view model = string_field(metadata, "tokenizer.ggml.model");
  if (model != "gpt2" && model != "llama") {
    throw Unsupported(fmt::format("the tokenizer {:?} (tokenizer.ggml.model)", model));
  }
  Recipe recipe = recipe_of(gguf_pieces(metadata), /*user_pieces_are_normalized=*/false);
  const json::Value& rule = metadata["tokenizer.ggml.pre"];
  bool adds_bos = true;
  if (model == "llama") {
    use_gguf_pieces(metadata, recipe);
  } else if (rule.is_null()) {
    throw Unsupported("byte-level BPE without a splitting rule (tokenizer.ggml.pre)");
  } else {
    adds_bos = use_byte_level_rule(string_field(metadata, "tokenizer.ggml.pre"), recipe);
    recipe.model.merges = &array_field(metadata, "tokenizer.ggml.merges");
    recipe.model.unknown.reset();
  }

  const std::optional<TokenId> bos = gguf_id(metadata, "bos");
  const std::optional<TokenId> eos = gguf_id(metadata, "eos");
  if (bos && bool_field(metadata, "tokenizer.ggml.add_bos_token", adds_bos)) {
    recipe.frame.before = {*bos};
  }
  if (eos && bool_field(metadata, "tokenizer.ggml.add_eos_token")) recipe.frame.after = {*eos};
  for (const char* role : {"eos", "eot", "eom"}) {
    if (const std::optional<TokenId> id = gguf_id(metadata, role)) recipe.end_tokens.push_back(*id);
  }
  for (const char* name : usual_end_tokens) {
    const AddedToken* token = recipe.find_added(name);
    if (token != nullptr) recipe.end_tokens.push_back(token->id);
  }
  if (rule == "chatglm-spm") use_glm_conventions(Glm::chatglm3, recipe);
  if (rule == "chatglm-bpe" || rule == "glm4") use_glm_conventions(Glm::glm4, recipe);
  std::ranges::sort(recipe.end_tokens);
  recipe.end_tokens.erase(std::ranges::unique(recipe.end_tokens).begin(), recipe.end_tokens.end());
  return recipe;
}

}  // namespace
}  // namespace tokenizer

std::shared_ptr<const Tokenizer> load_tokenizer_from_gguf(const json::Value& metadata,
                                                          const std::filesystem::path& file) {
  return tokenizer::reading(
      file.string(), [&] { return tokenizer::make_tokenizer(tokenizer::gguf_recipe(metadata)); });
}

}  // namespace troupe
