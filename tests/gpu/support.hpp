#pragma once

#include <cstdint>
#include <functional>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "gpu/decoder.hpp"

namespace troupe::testing {

/// The largest of |actual - expected| / (1 + |expected|). It is infinite for a NaN on either side,
/// for lengths that differ, and when there is nothing to compare.
double worst_error(std::span<const float> actual, std::span<const float> expected);

/// False for NaN, and when there is nothing to compare.
bool same_bits(std::span<const float> left, std::span<const float> right);

/// What the action throws, or "no error".
std::string error_of(const std::function<void()>& action);

/// Rounded so that BF16 holds them exactly, and F16 too if they are of a moderate size.
std::vector<float> with_8_bits(std::span<const float> values);

/// In F32, the values that the set holds once it has loaded the matrix.
Tensor as_held(Operations& set, const Tensor& matrix, Quant quant);

/// Makes every F16 of the cache a NaN. Without its set, it is in ordinary memory.
void poison(KvCache& cache);
void poison(Operations& set, KvCache& cache);

/// The logits of the last forward pass's outputs [first, first + count), one after another.
std::vector<float> read_logits(Decoder& decoder, int first, int count);

class Random {
 public:
  explicit Random(std::uint32_t seed) : engine_(seed) {}

  /// Both ends included.
  int between(int low, int high);
  std::vector<float> normal(int count, float deviation = 1);
  std::vector<TokenId> tokens(int count, int vocab_size);
  std::vector<PageId> shuffled_pages(int count);

 private:
  std::mt19937 engine_;
};

/// Floats between two bands of NaN: reading a band spoils a result, and writing one is noticed.
class Guarded {
 public:
  Guarded(int tokens, int width);  // Holds NaN until it is written.
  Guarded(int tokens, std::span<const float> values);
  // The same in a set's memory.
  Guarded(Operations& set, int tokens, int width);
  Guarded(Operations& set, int tokens, std::span<const float> values);

  Activations view();

  /// Throws std::logic_error if a band has changed.
  std::vector<float> values() const;

 private:
  void move_to(Operations& set);

  int tokens_;
  int width_;
  std::vector<float> memory_;
  Operations* set_ = nullptr;
  Buffer moved_;
};

}  // namespace troupe::testing
