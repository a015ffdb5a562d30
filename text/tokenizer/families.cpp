#include "text/tokenizer/families.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace troupe::tokenizer {
namespace {

// The patterns are those of the families' own tokenizer.json.
constexpr std::string_view tekken_pattern =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view gpt4o_pattern =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

struct ByteLevelRule {
  std::array<std::string_view, 4> names;
  std::array<std::string_view, 2> patterns;
  bool nfc = false;
  bool ignore_merges = false;
  bool adds_bos = false;
};

constexpr std::array<ByteLevelRule, 8> byte_level_rules{{
    {.names = {"gpt-2", "phi-2"}, .patterns = {gpt2_pattern}},
    {.names = {"smollm", "starcoder", "refact"}, .patterns = {R"(\p{N})", gpt2_pattern}},
    {.names = {"llama-bpe", "llama3", "llama-v3"},
     .patterns = {llama3_pattern},
     .ignore_merges = true,
     .adds_bos = true},
    {.names = {"smaug-bpe", "glm4", "chatglm-bpe"},
     .patterns = {llama3_pattern},
     .ignore_merges = true},
    {.names = {"dbrx"}, .patterns = {llama3_pattern}},
    {.names = {"qwen2", "deepseek-r1-qwen"}, .patterns = {qwen2_pattern}, .nfc = true},
    {.names = {"tekken"}, .patterns = {tekken_pattern}, .ignore_merges = true, .adds_bos = true},
    {.names = {"gpt-4o"}, .patterns = {gpt4o_pattern}},
}};

}  // namespace

bool use_byte_level_rule(std::string_view name, Recipe& recipe) {
  for (const ByteLevelRule& rule : byte_level_rules) {
    if (name.empty() || std::ranges::count(rule.names, name) == 0) continue;
    for (const std::string_view pattern : rule.patterns) {
      if (!pattern.empty()) recipe.pre_tokenizer.isolate(pattern);
    }
    if (rule.nfc) recipe.normalizer = Normalizer(json::Object{{"type", "NFC"}});
    recipe.model.ignore_merges = rule.ignore_merges;
    return rule.adds_bos;
  }
  throw Unsupported(fmt::format("the splitting rule {:?} (tokenizer.ggml.pre)", name));
}

std::vector<AddedToken> glm_tokens(Glm family, TokenId first_id) {
  std::vector<const char*> names{"[MASK]",   "[gMASK]",       "[sMASK]",
                                 "sop",      "eop",           "<|system|>",
                                 "<|user|>", "<|assistant|>", "<|observation|>"};
  if (family == Glm::glm4) {
    names[3] = "<sop>";
    names[4] = "<eop>";
    names.insert(names.begin(), "<|endoftext|>");
    names.insert(names.end(), {"<|begin_of_image|>", "<|end_of_image|>", "<|begin_of_video|>",
                               "<|end_of_video|>"});
  }
  std::vector<AddedToken> tokens;
  tokens.reserve(names.size());
  for (const char* name : names) {
    tokens.push_back({.id = first_id++, .content = name, .special = true});
  }
  return tokens;
}

void use_glm_conventions(Glm family, Recipe& recipe) {
  const AddedToken* mask = recipe.find_added("[gMASK]");
  const AddedToken* start = recipe.find_added(family == Glm::glm4 ? "<sop>" : "sop");
  if (mask != nullptr && start != nullptr) recipe.frame = {.before = {mask->id, start->id}};
  for (const char* name : {"<|user|>", "<|observation|>"}) {
    if (const AddedToken* token = recipe.find_added(name)) recipe.end_tokens.push_back(token->id);
  }
  // The template stops at the role, and the model itself writes what stands before a content.
  recipe.reply_lead = family == Glm::glm4 ? "\n" : " \n ";
  // ChatGLM3's two names without brackets must not be found in "philosophy" and "people".
  for (AddedToken& token : recipe.added) {
    if (token.content == "sop") token.only_behind = "[gMASK]";
    if (token.content == "eop") token.found_in_text = false;
  }
}

}  // namespace troupe::tokenizer
