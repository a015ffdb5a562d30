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
  std::string root;  // The hub id or folder that it came from.
  TextModel text;
  std::unique_ptr<Backend> backend;
};

/// Both throw std::runtime_error with one line: the file, and the remedy.
/// `chat_template`, unless empty, is a file's path or a template's text.
TextModel load_text_model(const std::filesystem::path& folder, const std::string& chat_template);
Model load_model(const std::filesystem::path& folder, const BackendOptions& options,
                 const std::string& chat_template);

}  // namespace troupe
