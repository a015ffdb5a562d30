#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "gpu/backend.hpp"
#include "gpu/load_backend.hpp"
#include "text/template/chat_template.hpp"
#include "text/tokenizer/tokenizer.hpp"

namespace troupe {

/// The part of a model that deals in text. Immutable once an engine has it.
struct TextModel {
  std::shared_ptr<const Tokenizer> tokenizer;
  PromptFormat format;
  std::vector<TokenId> stop_ids;
  SamplingParams default_sampling;
};

struct Model {
  std::string name;  // What clients call it.
  std::string root;  // The hub id, folder or file that it came from.
  TextModel text;
  std::unique_ptr<Backend> backend;
};

// `path` is a folder or a GGUF file. `chat_template`, unless empty, is a file's path or a
// template's text. Each throws std::runtime_error with one line: the file, and the remedy.

std::shared_ptr<const Tokenizer> load_vocabulary(const std::filesystem::path& path);
TextModel load_text_model(const std::filesystem::path& path, const std::string& chat_template);
Model load_model(const std::filesystem::path& path, const BackendOptions& options,
                 const std::string& chat_template);

}  // namespace troupe
