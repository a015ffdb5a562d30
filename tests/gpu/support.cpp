#include "tests/gpu/support.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <stdexcept>

namespace troupe::testing {
namespace {

constexpr int band_floats = 64;
// Signalling, so that even adding to it changes its bits.
constexpr std::uint32_t band_bits = 0x7fa5a5a5;

}  // namespace

double worst_error(std::span<const float> actual, std::span<const float> expected) {
  if (actual.size() != expected.size() || actual.empty()) return INFINITY;
  double worst = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const double error = std::abs(double{actual[i]} - expected[i]) / (1 + std::abs(expected[i]));
    if (std::isnan(error)) return INFINITY;
    worst = std::max(worst, error);
  }
  return worst;
}

bool same_bits(std::span<const float> left, std::span<const float> right) {
  return worst_error(left, right) == 0 &&
         std::memcmp(left.data(), right.data(), left.size_bytes()) == 0;
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "no error";
}

std::vector<float> with_8_bits(std::span<const float> values) {
  return to_floats(make_tensor(ElementType::bf16, 1, values));
}

Tensor as_held(Operations& set, const Tensor& matrix, Quant quant) {
  std::vector<TokenId> ids(matrix.rows);
  std::iota(ids.begin(), ids.end(), 0);
  Guarded rows(set, matrix.rows, matrix.columns);
  set.embed(*set.load_matrix({{matrix}}, quant), ids, rows.view());
  return make_tensor(ElementType::f32, matrix.rows, rows.values());
}

void poison(Operations& set, KvCache& cache) {
  set.write(std::vector(cache.memory().size(), std::byte{0xff}), cache.memory().data());
}

void poison(KvCache& cache) {
  std::memset(cache.memory().data(), 0xff, cache.memory().size());
}

std::vector<float> read_logits(Decoder& decoder, int first, int count) {
  std::vector<float> all;
  for (int done = 0; done < count; done += Decoder::max_logit_outputs) {
    std::vector<int> outputs(std::min(count - done, Decoder::max_logit_outputs));
    std::iota(outputs.begin(), outputs.end(), first + done);
    const Activations logits = decoder.logits(outputs);
    all.insert(all.end(), logits.data, logits.token(logits.tokens));
  }
  return all;
}

int Random::between(int low, int high) {
  return std::uniform_int_distribution(low, high)(engine_);
}

std::vector<float> Random::normal(int count, float deviation) {
  std::normal_distribution<float> distribution(0, deviation);
  std::vector<float> values(count);
  for (float& value : values) value = distribution(engine_);
  return values;
}

std::vector<TokenId> Random::tokens(int count, int vocab_size) {
  std::vector<TokenId> ids(count);
  for (TokenId& id : ids) id = between(0, vocab_size - 1);
  return ids;
}

std::vector<PageId> Random::shuffled_pages(int count) {
  std::vector<PageId> pages(count);
  std::iota(pages.begin(), pages.end(), 0);
  std::ranges::shuffle(pages, engine_);
  return pages;
}

Guarded::Guarded(int tokens, int width)
    : tokens_(tokens),
      width_(width),
      memory_(tokens * width + 2 * band_floats, std::bit_cast<float>(band_bits)) {}

Guarded::Guarded(int tokens, std::span<const float> values)
    : Guarded(tokens, static_cast<int>(values.size()) / tokens) {
  std::ranges::copy(values, view().data);
}

Guarded::Guarded(Operations& set, int tokens, int width) : Guarded(tokens, width) {
  move_to(set);
}

Guarded::Guarded(Operations& set, int tokens, std::span<const float> values)
    : Guarded(tokens, values) {
  move_to(set);
}

void Guarded::move_to(Operations& set) {
  set_ = &set;
  moved_ = set.allocate(memory_.size());
  set.write(std::as_bytes(std::span(memory_)), moved_.get());
}

Activations Guarded::view() {
  return {(moved_ ? moved_.get() : memory_.data()) + band_floats, tokens_, width_};
}

std::vector<float> Guarded::values() const {
  std::vector<float> all = memory_;
  if (moved_) set_->read(moved_.get(), std::as_writable_bytes(std::span(all)));
  for (int i = 0; i < band_floats; ++i) {
    if (std::bit_cast<std::uint32_t>(all[i]) != band_bits ||
        std::bit_cast<std::uint32_t>(all.rbegin()[i]) != band_bits) {
      throw std::logic_error("an operation wrote outside its output");
    }
  }
  return {all.begin() + band_floats, all.end() - band_floats};
}

}  // namespace troupe::testing
