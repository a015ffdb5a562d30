#pragma once

#include "text/json/value.hpp"
#include "text/tokenizer/recipe.hpp"

namespace troupe::tokenizer {

/// From a tokenizer.json. Its `truncation` and `padding` are left-overs of training that
/// transformers switches off too.
Recipe json_recipe(const json::Value& file);

/// From an object that gives each token's id.
std::vector<BpeSource::Entry> read_vocabulary(const json::Value& vocabulary);

}  // namespace troupe::tokenizer
