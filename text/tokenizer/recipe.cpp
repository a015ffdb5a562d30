#include "text/tokenizer/recipe.hpp"

#include <algorithm>

namespace troupe::tokenizer {
namespace {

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

/// The stages in the order of Hugging Face's `tokenizers`.
class Pipeline final : public Tokenizer {
 public:
  explicit Pipeline(Recipe recipe)
      : model_(recipe.model, recipe.added),
        normalizer_(std::move(recipe.normalizer)),
        pre_tokenizer_(std::move(recipe.pre_tokenizer)),
        frame_(std::move(recipe.frame)),
        end_tokens_(std::move(recipe.end_tokens)),
        prefix_(std::max(normalizer_.prefix_space(), pre_tokenizer_.prefix_space())),
        reply_lead_(recipe.reply_lead.value_or(prefix_ == PrefixSpace::never ? "" : " ")),
        is_spaced_behind_(model_.size()) {
    for (const std::vector<TokenId>* ids : {&frame_.before, &frame_.after, &end_tokens_}) {
      for (const TokenId id : *ids) {
        if (id >= size()) throw json::Error(fmt::format("the id {} is past the vocabulary", id));
      }
    }
    std::vector<AddedToken> raw;
    std::vector<AddedToken> normalized;
    for (AddedToken& token : recipe.added) {
      if (token.content.empty() || !token.found_in_text) continue;
      is_spaced_behind_[token.id] =
          (token.normalized ? pre_tokenizer_.prefix_space() : prefix_) == PrefixSpace::always;
      if (token.normalized) token.content = normalizer_.apply_to_token(std::move(token.content));
      has_normalized_special_ |= token.normalized && token.special;
      (token.normalized ? normalized : raw).push_back(std::move(token));
    }
    raw_tokens_ = AddedTokenFinder(std::move(raw));
    normalized_tokens_ = AddedTokenFinder(std::move(normalized));
  }

  std::vector<TokenId> encode(std::string_view text, const EncodeOptions& options) const override {
    std::vector<TokenId> ids;
    if (options.add_special_tokens) ids = frame_.before;
    Place place = options.is_continuation ? Place::continuation : Place::start;
    const auto followed =
        has_normalized_special_ ? options.client_ranges : std::span<const ByteRange>();
    for (const auto& piece : raw_tokens_.split(text, options.client_ranges)) {
      encode_normalized(normalizer_.apply(marked_slice(text, followed, piece.text), place), place,
                        ids);
      if (piece.token) ids.push_back(*piece.token);
      place = behind(place);
    }
    if (options.add_special_tokens) ids.insert(ids.end(), frame_.after.begin(), frame_.after.end());
    return ids;
  }

  std::string_view bytes(TokenId id) const override { return model_.bytes(id); }
  bool is_special(TokenId id) const override { return model_.is_special(id); }
  std::optional<TokenId> find(std::string_view bytes) const override { return model_.find(bytes); }
  int size() const override { return model_.size(); }
  std::span<const TokenId> end_tokens() const override { return end_tokens_; }
  std::string_view reply_lead() const override { return reply_lead_; }

  bool adds_space_after(std::optional<TokenId> id) const override {
    if (!id) return prefix_ != PrefixSpace::never;
    return *id >= 0 && *id < size() && is_spaced_behind_[*id];
  }

 private:
  void encode_normalized(const MarkedText& marked, Place place, std::vector<TokenId>& ids) const {
    for (const auto& piece : normalized_tokens_.split(marked.text, marked.client_ranges)) {
      pre_tokenizer_.split(slice(marked.text, piece.text), place,
                           [&](std::string_view word) { model_.encode(word, ids); });
      if (piece.token) ids.push_back(*piece.token);
      place = behind(place);
    }
  }

  BpeModel model_;
  Normalizer normalizer_;
  PreTokenizer pre_tokenizer_;
  Frame frame_;
  std::vector<TokenId> end_tokens_;
  PrefixSpace prefix_;
  std::string reply_lead_;
  std::vector<bool> is_spaced_behind_;  // By id.
  AddedTokenFinder raw_tokens_;
  AddedTokenFinder normalized_tokens_;
  bool has_normalized_special_ = false;  // Otherwise a client's ranges need no following.
};

}  // namespace

void Recipe::overrule(std::vector<AddedToken> tokens) {
  FlatMap<TokenId, const AddedToken*> by_id(tokens.size());
  for (const AddedToken& token : tokens) by_id.set(token.id, &token);
  std::erase_if(added, [&](const AddedToken& token) { return by_id.find(token.id) != nullptr; });
  std::erase_if(model.entries, [&](const BpeSource::Entry& entry) {
    const auto* token = by_id.find(entry.id);
    return token != nullptr && (*token)->content != entry.spelling;
  });
  for (const AddedToken& token : tokens) {
    if (*by_id.find(token.id) == &token) added.push_back(token);
  }
}

const AddedToken* Recipe::find_added(std::string_view content) const {
  const auto token = std::ranges::find(added, content, &AddedToken::content);
  return token == added.end() ? nullptr : &*token;
}

std::shared_ptr<const Tokenizer> make_tokenizer(Recipe recipe) {
  return std::make_shared<Pipeline>(std::move(recipe));
}

}  // namespace troupe::tokenizer
