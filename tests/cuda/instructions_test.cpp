// On a real card, these check what the emulation assumes of each instruction.

#include <algorithm>
#include <bit>
#include <catch2/catch.hpp>
#include <cmath>
#include <numeric>
#include <random>

#include "tests/cuda/instruction_probes.hpp"
#include "tests/cuda/support.hpp"

namespace troupe::testing {
namespace {

/// A 16-bit format, straight from its definition.
struct NarrowFormat {
  int fraction_bits;

  int bias() const { return (1 << (14 - fraction_bits)) - 1; }
  std::uint32_t infinity() const { return 0x7fff >> fraction_bits << fraction_bits; }

  /// Infinity counts as the next power of two.
  double value(std::uint32_t bits) const {
    const int exponent = (bits & 0x7fff) >> fraction_bits;
    const int fraction = (bits & ((1 << fraction_bits) - 1)) + (exponent ? 1 << fraction_bits : 0);
    return std::ldexp(bits & 0x8000 ? -1.0 : 1.0, std::max(exponent, 1) - bias() - fraction_bits) *
           fraction;
  }

  std::uint32_t nearest(double number) const {
    const double size = std::abs(number);
    std::uint32_t bits = 0;
    for (std::uint32_t step = 0x4000; step > 0; step /= 2) {
      if (bits + step <= infinity() && value(bits + step) <= size) bits += step;
    }
    const double middle = (value(bits) + value(bits + 1)) / 2;
    if (bits < infinity() && (size > middle || (size == middle && bits % 2 == 1))) ++bits;
    return bits | (std::signbit(number) ? 0x8000 : 0);
  }
};

constexpr NarrowFormat f16_format{10};
constexpr NarrowFormat bf16_format{7};

std::vector<NumberResult> probe_numbers(const std::vector<NumberCase>& cases) {
  cuda::Stream stream(16);
  const int count = static_cast<int>(cases.size());
  const OnDevice in(stream, cases);
  const OnDevice out(stream, std::vector<NumberResult>(count));
  stream.launch(number_probe(), {(count + 127) / 128}, {in.data(), out.data(), count});
  return out.read();
}

TEST_CASE("mma multiplies fragments as a plain product does", "[instructions]") {
  const auto precision = GENERATE(cuda::Precision::f16, cuda::Precision::bf16);
  const auto route = GENERATE(FragmentArgs::by_index, FragmentArgs::through_matrices);
  CAPTURE(precision, route);
  const NarrowFormat format = precision == cuda::Precision::f16 ? f16_format : bf16_format;
  // Small integers add exactly, in any order.
  std::mt19937 random(1);
  const auto draw = [&] { return static_cast<int>(random() % 201) - 100; };
  std::vector<std::uint16_t> a(16 * 16);
  std::vector<std::uint16_t> b(16 * 8);
  std::vector<float> expected(16 * 8);
  for (auto& bits : a) bits = format.nearest(draw());
  for (auto& bits : b) bits = format.nearest(draw());
  std::ranges::generate(expected, draw);
  cuda::Stream stream(16);
  const OnDevice left(stream, a);
  const OnDevice right(stream, b);
  const OnDevice sum(stream, expected);
  stream.launch(fragment_probe(), {}, {left.data(), right.data(), sum.data(), precision, route});
  for (int cell = 0; cell < 16 * 8; ++cell) {
    for (int depth = 0; depth < 16; ++depth) {
      expected[cell] +=
          format.value(a[cell / 8 * 16 + depth]) * format.value(b[depth * 8 + cell % 8]);
    }
  }
  CHECK(sum.read() == expected);
}

TEST_CASE("shuffles keep to their segment of the warp", "[instructions]") {
  const int width = GENERATE(4, 8, 32);
  const int operand = GENERATE(0, 1, 5, 16, 31);
  CAPTURE(width, operand);
  cuda::Stream stream(16);
  const OnDevice out(stream, std::vector<int>(4 * 64));
  int* first = out.data();
  stream.launch(shuffle_probe(), {}, {first, first + 64, first + 128, first + 192, operand, width});
  std::vector<int> expected(4 * 64);
  for (int thread = 0; thread < 64; ++thread) {
    const int place = thread % width;
    expected[thread] = thread - place + operand % width;
    // A butterfly reaches earlier segments, but not later ones.
    expected[64 + thread] =
        (thread ^ operand) / width <= thread / width ? thread ^ operand : thread;
    expected[128 + thread] = place >= operand ? thread - operand : thread;
    expected[192 + thread] = place + operand < width ? thread + operand : thread;
  }
  CHECK(out.read() == expected);
}

TEST_CASE("votes count the lanes of a mask and the threads of a block", "[instructions]") {
  const int every = GENERATE(1, 3, 64);
  cuda::Stream stream(16);
  const OnDevice out(stream, std::vector<Votes>(64));
  stream.launch(vote_probe(), {}, {out.data(), every});
  std::uint64_t yes = 0;
  for (int thread = 0; thread < 64; thread += every) yes |= std::uint64_t{1} << thread;
  const std::vector<Votes> votes = out.read();
  for (const int thread : {0, 17, 32, 63}) {
    CAPTURE(every, thread);
    const auto ballot = static_cast<unsigned>(yes >> (thread / 32 * 32));
    CHECK(votes[thread].ballot == ballot);
    CHECK(votes[thread].half_ballot == (ballot & (thread % 32 < 16 ? 0xffff : 0xffff0000)));
    CHECK(votes[thread].any == (ballot != 0));
    CHECK(votes[thread].all == (ballot == ~0u));
    CHECK(votes[thread].count == std::popcount(yes));
    CHECK(votes[thread].block_any == 1);
  }
}

TEST_CASE("conversions round to nearest even, with the first number low", "[instructions]") {
  std::vector<NumberCase> cases = {{0.0f, -0.0f}, {INFINITY, -1e30f}, {1e-30f, 65519.0f}};
  for (const NarrowFormat format : {f16_format, bf16_format}) {
    // The last of these lies between the largest number and infinity.
    for (int bits = format.infinity() - 1; bits >= 0; bits -= 13) {
      const auto tie = static_cast<float>((format.value(bits) + format.value(bits + 1)) / 2);
      cases.push_back({tie, -std::nextafter(tie, 0.0f)});
      cases.push_back({-tie, std::nextafter(tie, INFINITY)});
    }
  }
  const std::vector<NumberResult> results = probe_numbers(cases);
  for (std::size_t index = 0; index < cases.size(); ++index) {
    const auto both = [&](NarrowFormat format) {
      return format.nearest(cases[index].low) | format.nearest(cases[index].high) << 16;
    };
    if (results[index].f16 == both(f16_format) && results[index].bf16 == both(bf16_format))
      continue;
    FAIL("wrong for " << cases[index].low << " and " << cases[index].high);
  }
  const NumberResult of_nan = probe_numbers({{NAN, 0}})[0];
  CHECK((of_nan.f16 & 0x7fff) > f16_format.infinity());
  CHECK((of_nan.bf16 & 0x7fff) > bf16_format.infinity());
}

TEST_CASE("every F16 number widens exactly", "[instructions]") {
  std::vector<NumberCase> cases(1 << 16);
  for (std::uint32_t bits = 0; bits < cases.size(); ++bits) cases[bits].words[0] = bits;
  const std::vector<NumberResult> results = probe_numbers(cases);
  int wrong = 0;
  for (std::uint32_t bits = 0; bits < cases.size(); ++bits) {
    const float widened = results[bits].widened;
    const double value = f16_format.value(bits);
    wrong += (bits & 0x7fff) > 0x7c00    ? !std::isnan(widened)
             : (bits & 0x7fff) == 0x7c00 ? widened != value * INFINITY
                                         : widened != value;
  }
  CHECK(wrong == 0);
}

TEST_CASE("a BF16 multiply-add rounds once", "[instructions]") {
  // These have so narrow a range that a double holds the exact result.
  std::mt19937 random(2);
  std::vector<NumberCase> cases(2000);
  for (NumberCase& one : cases) {
    for (std::uint32_t& word : one.words) word = (random() & 0x83ff83ff) | 0x3c003c00;
  }
  const std::vector<NumberResult> results = probe_numbers(cases);
  int wrong = 0;
  for (std::size_t index = 0; index < cases.size(); ++index) {
    for (const int shift : {0, 16}) {
      const auto term = [&](int at) { return bf16_format.value(cases[index].words[at] >> shift); };
      wrong += (results[index].fma >> shift & 0xffff) !=
               bf16_format.nearest(term(0) * term(1) + term(2));
    }
  }
  CHECK(wrong == 0);
  // 7 * 37 lies between 258 and 260, and the sign of 2^-100 decides.
  const NumberCase tie{.words = {0x40e040e0, 0x42144214, 0x8d800d80}};
  CHECK(probe_numbers({tie})[0].fma == (bf16_format.nearest(258) << 16 | bf16_format.nearest(260)));
}

TEST_CASE("a byte permutation takes three bits of each selector", "[instructions]") {
  const auto results = probe_numbers({{.words = {0xb3b2b1b0, 0xb7b6b5b4, 0x0572}},
                                      {.words = {0xb3b2b1b0, 0xb7b6b5b4, 0x1234'4316}}});
  CHECK(results[0].permuted == 0xb0b5b7b2);
  CHECK(results[1].permuted == 0xb4b3b1b6);
}

TEST_CASE("asynchronous copies arrive group by group, and fill with zeros", "[instructions]") {
  constexpr int tiles = 5;
  std::vector<std::uint32_t> words(4 * 256 + 40);
  std::iota(words.begin(), words.end(), 1);
  cuda::Stream stream(16);
  const OnDevice in(stream, words);
  const OnDevice out(stream, std::vector<std::uint32_t>(tiles * 256, 7));
  stream.launch(copy_probe(), {}, {in.data(), out.data(), tiles, static_cast<int>(words.size())});
  words.resize(tiles * 256);
  for (auto tile = words.begin(); tile != words.end(); tile += 256) std::reverse(tile, tile + 256);
  CHECK(out.read() == words);
}

TEST_CASE("atomics see every thread of a grid once", "[instructions]") {
  constexpr int threads = 3 * 4 * 2 * 96;
  cuda::Stream stream(16);
  const OnDevice out(stream, std::vector<Totals>(1));
  stream.launch(atomic_probe(), {3, 4, 2}, {out.data()});
  const Totals totals = out.read()[0];
  CHECK(totals.sum == threads * (threads - 1) / 2);
  CHECK(totals.largest == threads - 1);
  CHECK(totals.smallest == 1 - threads);
  CHECK(totals.winners == 1);
  CHECK(totals.bits == 0xffffff);
  CHECK(totals.halves == 0.5f * threads);
}

}  // namespace
}  // namespace troupe::testing
