#include "text/tokenizer/tokenizer.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "text/json/parse.hpp"
#include "text/tokenizer/added_tokens.hpp"
#include "text/tokenizer/byte_level_model.hpp"
#include "text/tokenizer/fields.hpp"
#include "text/tokenizer/normalizer.hpp"
#include "text/tokenizer/post_processor.hpp"
#include "text/tokenizer/pre_tokenizer.hpp"

namespace troupe {
namespace tokenizer {
namespace {

template <class Part, class... Extra>
Part read_part(const json::Value& file, std::string_view name, Extra&... extra) {
  return read_field(file, name, [&](const json::Value& config) { return Part(config, extra...); });
}

std::vector<AddedToken> read_added_tokens(const json::Value& list) {
  std::vector<AddedToken> tokens;
  if (list.is_null()) return tokens;
  for (const json::Value& config : list.as_array()) tokens.push_back(read_added_token(config));
  return tokens;
}

void require_byte_level_decoder(const json::Value& config) {
  if (config.is_null()) return;
  const std::string_view type = string_field(config, "type");
  if (type == "Sequence") {
    std::ranges::for_each(array_field(config, "decoders"), require_byte_level_decoder);
  } else if (type != "ByteLevel") {
    throw Unsupported(fmt::format("the decoder {:?}", type));
  }
}

std::string_view slice(std::string_view text, ByteRange range) {
  return text.substr(range.begin, range.end - range.begin);
}

/// A part of a text, with the client's ranges counted from the part's start.
MarkedText marked_slice(std::string_view text, std::span<const ByteRange> client_ranges,
                        ByteRange part) {
  MarkedText marked{.text = std::string(slice(text, part))};
  auto range = std::ranges::upper_bound(client_ranges, part.begin, {}, &ByteRange::end);
  for (; range != client_ranges.end() && range->begin < part.end; ++range) {
    marked.client_ranges.push_back({std::max(range->begin, part.begin) - part.begin,
                                    std::min(range->end, part.end) - part.begin});
  }
  return marked;
}

/// The stages of a tokenizer.json. Its `truncation` and `padding` are left-overs of training that
/// transformers switches off too.
class Pipeline final : public Tokenizer {
 public:
  Pipeline(const json::Value& file, std::vector<AddedToken> added)
      : model_(read_part<ByteLevelModel>(file, "model", added)),
        normalizer_(read_part<Normalizer>(file, "normalizer")),
        pre_tokenizer_(read_part<PreTokenizer>(file, "pre_tokenizer")),
        frame_(read_field(file, "post_processor", [this](const json::Value& config) {
          return read_post_processor(config, model_.size());
        })) {
    if (!pre_tokenizer_.is_byte_level()) throw Unsupported("BPE without a ByteLevel pre-tokenizer");
    read_field(file, "decoder", require_byte_level_decoder);

    std::vector<AddedToken> raw;
    std::vector<AddedToken> normalized;
    for (AddedToken& token : added) {
      if (token.normalized) token.content = normalizer_.apply({.text = token.content}).text;
      (token.normalized ? normalized : raw).push_back(std::move(token));
    }
    raw_tokens_ = AddedTokenFinder(std::move(raw));
    normalized_tokens_ = AddedTokenFinder(std::move(normalized));
  }

  std::vector<TokenId> encode(std::string_view text, const EncodeOptions& options) const override {
    std::vector<TokenId> ids;
    if (options.add_special_tokens) ids = frame_.before;
    for (const auto& piece : raw_tokens_.split(text, options.client_ranges)) {
      encode_normalized(normalizer_.apply(marked_slice(text, options.client_ranges, piece.text)),
                        ids);
      if (piece.token) ids.push_back(*piece.token);
    }
    if (options.add_special_tokens) ids.insert(ids.end(), frame_.after.begin(), frame_.after.end());
    return ids;
  }

  std::string_view bytes(TokenId id) const override { return model_.bytes(id); }
  bool is_special(TokenId id) const override { return model_.is_special(id); }
  std::optional<TokenId> find(std::string_view bytes) const override { return model_.find(bytes); }
  int size() const override { return model_.size(); }

 private:
  void encode_normalized(const MarkedText& marked, std::vector<TokenId>& ids) const {
    for (const auto& piece : normalized_tokens_.split(marked.text, marked.client_ranges)) {
      pre_tokenizer_.split(slice(marked.text, piece.text),
                           [&](std::string_view word) { model_.encode(word, ids); });
      if (piece.token) ids.push_back(*piece.token);
    }
  }

  ByteLevelModel model_;
  Normalizer normalizer_;
  PreTokenizer pre_tokenizer_;
  Frame frame_;
  AddedTokenFinder raw_tokens_;
  AddedTokenFinder normalized_tokens_;
};

}  // namespace
}  // namespace tokenizer

std::shared_ptr<const Tokenizer> load_tokenizer(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / "tokenizer.json";
  std::string text;
  try {
    text = json::read_file(path);
  } catch (const json::Error& error) {
    throw std::runtime_error(
        fmt::format("{}; download it from the model's repository, or write it with transformers' "
                    "save_pretrained",
                    error.what()));
  }
  try {
    const json::Value file = json::parse(text);
    return std::make_shared<tokenizer::Pipeline>(
        file, tokenizer::read_field(file, "added_tokens", tokenizer::read_added_tokens));
  } catch (const tokenizer::Unsupported& error) {
    throw std::runtime_error(fmt::format(
        "{}: {} is not supported; use a model with a byte-level BPE tokenizer like those of "
        "SmolLM2, Llama 3 and Qwen2",
        path.string(), error.what()));
  } catch (const json::Error& error) {
    throw std::runtime_error(fmt::format("{} is damaged ({}); delete it and download it again",
                                         path.string(), error.what()));
  }
}

}  // namespace troupe
