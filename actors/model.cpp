#include "actors/model.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <future>
#include <limits>

#include "gpu/model/checkpoint.hpp"
#include "gpu/model/gguf.hpp"
#include "text/json/parse.hpp"

namespace troupe {
namespace {

struct SamplingKeys {
  const char* temperature;
  const char* top_k;
  const char* top_p;
  const char* min_p;
  const char* repetition_penalty;
};

constexpr SamplingKeys config_sampling_keys{"temperature", "top_k", "top_p", "min_p",
                                            "repetition_penalty"};
constexpr SamplingKeys gguf_sampling_keys{"general.sampling.temp", "general.sampling.top_k",
                                          "general.sampling.top_p", "general.sampling.min_p",
                                          "general.sampling.penalty_repeat"};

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

/// GGUF stores 0.6 in 32 bits. Read back as 0.6, it samples as it does from a JSON file.
double as_written(double number) {
  const auto narrow = static_cast<float>(number);
  if (narrow != number) return number;
  const std::string text = fmt::format("{}", narrow);
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

// The fields that vLLM takes from the file. Like it, this ignores `do_sample`, which transformers
// writes as false for models that are sampled all the time.
SamplingParams read_sampling(const json::Value& config, const SamplingKeys& keys) {
  const auto number = [&](const char* key, double usual, double low, double high) {
    const json::Value& value = config[key];
    if (value.is_null()) return usual;
    if (!value.is_number() || !(value.as_number() >= low && value.as_number() <= high)) {
      throw json::Error(fmt::format("{} must be a number from {} to {}", key, low, high));
    }
    return as_written(value.as_number());
  };
  return {.temperature = number(keys.temperature, 1, 0, 100),
          .top_k = std::max(0, static_cast<int>(number(keys.top_k, 0, -1, 1e9))),
          .top_p = number(keys.top_p, 1, 0, 1),
          .min_p = number(keys.min_p, 0, 0, 1),
          .repetition_penalty = number(keys.repetition_penalty, 1, 0.01, 100)};
}

TextModel text_from_gguf(const Gguf& gguf, const std::string& chat_template) {
  TextModel text{.tokenizer = load_tokenizer_from_gguf(gguf.metadata, gguf.path),
                 .format = load_prompt_format_from_gguf(gguf.metadata, gguf.path, chat_template)};
  try {
    text.default_sampling = read_sampling(gguf.metadata, gguf_sampling_keys);
  } catch (const json::Error& error) {
    fail_file(gguf.path, fmt::format("{}; use another conversion of the model", error.what()));
  }
  return text;
}

TextModel text_from_folder(const std::filesystem::path& folder, const std::string& chat_template) {
  TextModel text{.tokenizer = load_tokenizer(folder),
                 .format = load_prompt_format(folder, chat_template)};
  // Any of three files may be the only one that names the end of a turn.
  read_if_present(folder / "generation_config.json", [&](const json::Value& config) {
    read_stop_ids(config, text.stop_ids);
    text.default_sampling = read_sampling(config, config_sampling_keys);
  });
  read_if_present(folder / "config.json",
                  [&](const json::Value& config) { read_stop_ids(config, text.stop_ids); });
  for (const auto& [name, token] : text.format.special_tokens) {
    if (name != "eos_token" || !token.is_string()) continue;
    if (const auto id = text.tokenizer->find(token.as_string())) add_stop_id(text.stop_ids, *id);
  }
  return text;
}

}  // namespace

std::shared_ptr<const Tokenizer> load_vocabulary(const std::filesystem::path& path) {
  // A snapshot of the hub may hold a tokenizer.json without its weights, beside GGUF files.
  if (std::error_code ignored; std::filesystem::exists(path / "tokenizer.json", ignored)) {
    return load_tokenizer(path);
  }
  const std::optional<std::filesystem::path> file = find_gguf(path);
  if (!file) return load_tokenizer(path);
  const Gguf gguf = read_gguf_metadata(*file);
  return load_tokenizer_from_gguf(gguf.metadata, gguf.path);
}

TextModel load_text_model(const std::filesystem::path& path, const std::string& chat_template) {
  const std::optional<std::filesystem::path> file = find_gguf(path);
  TextModel text = file ? text_from_gguf(read_gguf_metadata(*file), chat_template)
                        : text_from_folder(path, chat_template);
  for (const TokenId id : text.tokenizer->end_tokens()) add_stop_id(text.stop_ids, id);
  return text;
}

Model load_model(const std::filesystem::path& path, const BackendOptions& options,
                 const std::string& chat_template) {
  auto text = std::async(std::launch::async, load_text_model, path, chat_template);
  Model model{.name = path.string(), .root = path.string()};
  model.backend = load_backend(path, options, [&] { model.text = text.get(); });
  const int vocab_size = model.backend->capacity().vocab_size;
  std::erase_if(model.text.stop_ids, [&](TokenId id) { return id >= vocab_size; });
  return model;
}

}  // namespace troupe
