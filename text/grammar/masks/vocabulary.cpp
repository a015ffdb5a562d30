#include "text/grammar/masks/vocabulary.hpp"

#include <algorithm>

#include "text/grammar/grammar.hpp"
#include "text/utf8.hpp"

namespace troupe::grammar {
namespace {

bool is_plain(std::string_view bytes) {
  while (!bytes.empty()) {
    const auto byte = static_cast<std::uint8_t>(bytes.front());
    if (byte < 0x20 || byte == '"' || byte == '\\') return false;
    std::size_t size = 1;
    if (byte >= 0x80) {
      const utf8::Unit unit = utf8::first_unit(bytes);
      if (unit.kind != utf8::Unit::Kind::character) return false;
      if (bytes.starts_with("\u2028") || bytes.starts_with("\u2029")) return false;
      size = unit.size;
    }
    bytes.remove_prefix(size);
  }
  return true;
}

}  // namespace

Vocabulary::Vocabulary(std::shared_ptr<const Tokenizer> tokenizer, int size)
    : tokenizer_(std::move(tokenizer)), nodes_(2), plain_((size + 63) / 64) {
  std::vector<TokenId> tokens;
  spelling_starts_.push_back(0);
  for (TokenId token = 0; token < std::min(size, tokenizer_->size()); ++token) {
    const std::string_view bytes = tokenizer_->bytes(token);
    if (!bytes.empty() && bytes.size() <= max_token_bytes &&
        bytes.find(special_token_mark) == std::string_view::npos) {
      if (tokenizer_->is_special(token)) spellings_ += special_token_mark;
      spellings_ += bytes;
      tokens.push_back(token);
    }
    spelling_starts_.push_back(static_cast<std::uint32_t>(spellings_.size()));
  }
  std::stable_sort(tokens.begin(), tokens.end(),
                   [&](TokenId left, TokenId right) { return spelling(left) < spelling(right); });

  std::vector<TokenId> distinct;
  for (const TokenId token : tokens) {
    if (!distinct.empty() && spelling(distinct.back()) == spelling(token)) {
      twins_.emplace_back(distinct.back(), token);
      continue;
    }
    distinct.push_back(token);
    if (spelling(token).find(',') != std::string_view::npos) tokens_with_comma_.push_back(token);
  }
  build_trie(0, distinct, 0);
  index_plain(distinct);
  std::erase_if(distinct, [&](TokenId token) { return allows(plain_, token); });
  build_trie(1, distinct, 0);
}

void Vocabulary::build_trie(std::uint32_t node, std::span<const TokenId> sorted,
                            std::size_t depth) {
  if (!sorted.empty() && spelling(sorted.front()).size() == depth) {
    nodes_[node].token = sorted.front();
    sorted = sorted.subspan(1);
  }
  const auto byte_of = [&](TokenId token) {
    return static_cast<std::uint8_t>(spelling(token)[depth]);
  };
  const auto first_child = static_cast<std::uint32_t>(nodes_.size());
  for (const TokenId token : sorted) {
    if (nodes_.size() == first_child || nodes_.back().byte != byte_of(token)) {
      nodes_.push_back({.byte = byte_of(token)});
    }
  }
  nodes_[node].first_child = first_child;
  nodes_[node].child_count = static_cast<std::uint16_t>(nodes_.size() - first_child);
  for (std::uint32_t child = first_child; !sorted.empty(); ++child) {
    std::size_t count = 1;
    while (count < sorted.size() && byte_of(sorted[count]) == nodes_[child].byte) ++count;
    build_trie(child, sorted.first(count), depth + 1);
    sorted = sorted.subspan(count);
  }
}

void Vocabulary::index_plain(std::span<const TokenId> tokens) {
  const std::size_t words = mask_words();
  for (const TokenId token : tokens) {
    if (!is_plain(spelling(token))) continue;
    allow(plain_, token);
    const auto length = static_cast<std::uint32_t>(utf8::length(spelling(token)));
    if (length > longest_plain_) {
      longest_plain_ = length;
      plain_by_length_.resize((length + 1) * words);
    }
    allow(std::span(plain_by_length_).subspan(length * words), token);
  }
  for (std::size_t index = words; index < plain_by_length_.size(); ++index) {
    plain_by_length_[index] |= plain_by_length_[index - words];
  }
}

std::string_view Vocabulary::spelling(TokenId token) const {
  if (token < 0 || static_cast<std::size_t>(token) + 1 >= spelling_starts_.size()) return {};
  return {spellings_.data() + spelling_starts_[token],
          spellings_.data() + spelling_starts_[token + 1]};
}

const Vocabulary::Node* Vocabulary::find(std::string_view bytes) const {
  const Node* node = &all_tokens();
  for (const char byte : bytes) {
    const std::span<const Node> next = children(*node);
    const auto found = std::ranges::find(next, static_cast<std::uint8_t>(byte), &Node::byte);
    if (found == next.end()) return nullptr;
    node = &*found;
  }
  return node;
}

std::span<const std::uint64_t> Vocabulary::plain_up_to(std::uint32_t characters) const {
  if (characters >= longest_plain_) return plain_;
  return std::span(plain_by_length_).subspan(characters * mask_words(), mask_words());
}

void Vocabulary::allow_twins(std::span<std::uint64_t> mask) const {
  for (const auto& [indexed, twin] : twins_) {
    if (allows(mask, indexed)) allow(mask, twin);
  }
}

}  // namespace troupe::grammar
