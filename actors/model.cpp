#include "actors/model.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <future>
#include <limits>

#include "text/json/parse.hpp"

namespace troupe {
namespace {

/// Runs `read` on a JSON file, if it exists, and names the file in any error.
template <class Reader>
void read_if_present(const std::filesystem::path& path, Reader read) {
  if (!std::filesystem::exists(path)) return;
  const auto damaged = [](const std::string& what) {
    return std::runtime_error(what + "; correct the file, or download the model again");
  };
  json::Value root;
  try {
    root = json::parse_file(path);
  } catch (const json::Error& error) {
    throw damaged(error.what());
  }
  try {
    read(root);
  } catch (const json::Error& error) {
    throw damaged(fmt::format("{}: {}", path.string(), error.what()));
  }
}

void add_stop_id(std::vector<TokenId>& stop_ids, TokenId id) {
  if (std::ranges::count(stop_ids, id) == 0) stop_ids.push_back(id);
}

void read_stop_ids(const json::Value& config, std::vector<TokenId>& stop_ids) {
  const json::Value& given = config["eos_token_id"];
  if (given.is_null()) return;
  for (const json::Value& id : given.is_array() ? given.as_array() : json::Array{given}) {
    if (!id.is_integer() || id.as_integer() > std::numeric_limits<TokenId>::max()) {
      throw json::Error("eos_token_id must be a token id or a list of them");
    }
    if (id.as_integer() >= 0) add_stop_id(stop_ids, static_cast<TokenId>(id.as_integer()));
  }
}

// The fields that vLLM takes from the file. Like it, this ignores `do_sample`, which transformers
// writes as false for models that are sampled all the time.
SamplingParams read_sampling(const json::Value& config) {
  const auto number = [&](const char* key, double usual, double low, double high) {
    const json::Value& value = config[key];
    if (value.is_null()) return usual;
    if (!value.is_number() || value.as_number() < low || value.as_number() > high) {
      throw json::Error(fmt::format("{} must be a number from {} to {}", key, low, high));
    }
    return value.as_number();
  };
  return {.temperature = number("temperature", 1, 0, 100),
          .top_k = std::max(0, static_cast<int>(number("top_k", 0, -1, 1e9))),
          .top_p = number("top_p", 1, 0, 1),
          .min_p = number("min_p", 0, 0, 1),
          .repetition_penalty = number("repetition_penalty", 1, 0.01, 100)};
}

}  // namespace

TextModel load_text_model(const std::filesystem::path& folder, const std::string& chat_template) {
  TextModel text{.tokenizer = load_tokenizer(folder),
                 .format = load_prompt_format(folder, chat_template)};
  // Any of three files may be the only one that names the end of a turn.
  read_if_present(folder / "generation_config.json", [&](const json::Value& config) {
    read_stop_ids(config, text.stop_ids);
    text.default_sampling = read_sampling(config);
  });
  read_if_present(folder / "config.json",
                  [&](const json::Value& config) { read_stop_ids(config, text.stop_ids); });
  for (const auto& [name, token] : text.format.special_tokens) {
    if (name != "eos_token" || !token.is_string()) continue;
    if (const auto id = text.tokenizer->find(token.as_string())) add_stop_id(text.stop_ids, *id);
  }
  return text;
}

Model load_model(const std::filesystem::path& folder, const BackendOptions& options,
                 const std::string& chat_template) {
  auto text = std::async(std::launch::async, load_text_model, folder, chat_template);
  Model model{.name = folder.string(), .root = folder.string()};
  model.backend = load_backend(folder, options);
  model.text = text.get();
  const int vocab_size = model.backend->capacity().vocab_size;
  std::erase_if(model.text.stop_ids, [&](TokenId id) { return id >= vocab_size; });
  return model;
}

}  // namespace troupe
