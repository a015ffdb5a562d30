#pragma once

// What a family's tokenizer does that its files do not say.

#include <string_view>

#include "text/tokenizer/recipe.hpp"

namespace troupe::tokenizer {

/// Sets the normalizer and the splitting rule of a byte-level family, named as in GGUF's
/// `tokenizer.ggml.pre`. Returns whether its texts start with BOS. Throws Unsupported.
bool use_byte_level_rule(std::string_view name, Recipe& recipe);

enum class Glm { chatglm3, glm4 };

/// The tokens that the family's Python code numbers from the end of the vocabulary on.
std::vector<AddedToken> glm_tokens(Glm family, TokenId first_id);

/// Sets the tokens that start a text and end a turn, where the recipe has them.
void use_glm_conventions(Glm family, Recipe& recipe);

}  // namespace troupe::tokenizer
