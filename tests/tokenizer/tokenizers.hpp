#pragma once

// The tokenizers under test.

#include <memory>
#include <string>
#include <string_view>

#include "text/json/value.hpp"
#include "text/tokenizer/tokenizer.hpp"

namespace troupe::testing {

const Tokenizer& smollm2();

/// What record_ids.py wrote.
const json::Value& recorded_ids();

/// From the text of a tokenizer.json.
std::shared_ptr<const Tokenizer> load_text(std::string_view text);

/// The small trained tokenizer with some fields replaced; those of `model` one by one.
std::shared_ptr<const Tokenizer> small_tokenizer(const json::Value& changes);

/// The small tokenizer as a recorded case changes it.
std::shared_ptr<const Tokenizer> recorded_tokenizer(std::string_view name);

/// What record_files.py wrote.
const json::Value& recorded_files();

/// A case's files by name, or its GGUF metadata as "gguf".
json::Value files_of(std::string_view name);

/// The bytes of a recorded file that is not JSON.
std::string blob(std::string_view name);

/// From what `files_of` gives. A string names a blob.
std::shared_ptr<const Tokenizer> load_files(const json::Value& files);

}  // namespace troupe::testing
