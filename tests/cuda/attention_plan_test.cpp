// How attention's work is divided, at sizes that are too large to run.

#include "gpu/cuda/attention_plan.hpp"

#include <algorithm>
#include <catch2/catch.hpp>
#include <numeric>

#include "tests/gpu/support.hpp"

namespace troupe::testing {
namespace {

cuda::AttentionPlan plan_for(std::span<const TokenRun> runs, int window,
                             const cuda::AttentionGeometry& geometry) {
  return plan_attention(runs, std::vector<const PageId*>(runs.size()), {1, window}, geometry);
}

/// The keys that each share reads.
std::vector<int> share_keys(const cuda::AttentionPlan& plan) {
  std::vector<int> keys;
  auto piece = plan.split.begin();
  for (const int size : plan.share_sizes) {
    int& sum = keys.emplace_back();
    for (int i = 0; i < size; ++i, ++piece) sum += piece->end - piece->begin;
  }
  return keys;
}

/// Whether the parts of each range follow one another, in whole tiles and in slots of their own.
bool parts_are_sound(const cuda::AttentionPlan& plan, int slots) {
  std::vector<int> uses(slots);
  for (std::size_t i = 0; i < plan.split.size(); ++i) {
    const cuda::AttentionPiece& piece = plan.split[i];
    if (piece.begin >= piece.end) return false;
    if (piece.parts > 1 && ++uses.at(piece.first_slot + piece.part) > 1) return false;
    if (piece.part + 1 == piece.parts) continue;
    const cuda::AttentionPiece& next = plan.split.at(i + 1);
    if (next.begin != piece.end || next.part != piece.part + 1) return false;
    if ((piece.end - piece.begin / page_tokens * page_tokens) % cuda::split_keys != 0) return false;
  }
  return true;
}

}  // namespace

TEST_CASE("any batch fits the shares and the slots of attention", "[attention]") {
  Random random(1);
  for (int trial = 0; trial < 300; ++trial) {
    const cuda::AttentionGeometry geometry{random.between(1, 20), 128, random.between(1, 264), 4};
    std::vector<TokenRun> runs(random.between(1, 1 << random.between(0, 8)));
    int rows = 0;
    for (TokenRun& run : runs) {
      run.count = random.between(0, 1 << random.between(0, 5));
      run.first_position = random.between(0, 1 << random.between(0, 17));
      rows += run.count * geometry.group;
    }
    const auto plan = plan_for(runs, trial % 2 * random.between(1, 5000), geometry);
    CAPTURE(trial);
    REQUIRE(std::ssize(plan.share_sizes) == geometry.shares);
    REQUIRE(std::reduce(plan.share_sizes.begin(), plan.share_sizes.end()) ==
            std::ssize(plan.split));
    REQUIRE(parts_are_sound(plan, geometry.slots()));
    for (const auto& piece : plan.prompts) rows -= piece.rows;
    for (const auto& piece : plan.split) rows -= piece.part == 0 ? piece.rows : 0;
    REQUIRE(rows == 0);
  }
}

TEST_CASE("no share of decoding reads much more than the mean", "[attention]") {
  constexpr cuda::AttentionGeometry geometry{4, 128, 33, 4};  // 32 and 8 heads on 132 processors.
  const int sequences = GENERATE(1, 17, 34, 256);
  std::vector<TokenRun> runs(sequences, {.count = 1, .first_position = 2000});
  runs.back().first_position = 32000;
  const std::vector<int> keys = share_keys(plan_for(runs, 0, geometry));
  const int total = 2001 * (sequences - 1) + 32001;
  CHECK(std::reduce(keys.begin(), keys.end()) == total);
  CHECK(std::ranges::max(keys) < 1.15 * total / geometry.shares);
}

TEST_CASE("long prompts go first, and one too short for the device is split", "[attention]") {
  constexpr cuda::AttentionGeometry geometry{4, 128, 33, 4};
  const std::vector<TokenRun> runs = {{0, 64, 0}, {64, 64, 5000}};
  const auto plan = plan_for(runs, 1000, geometry);
  REQUIRE(plan.prompts.size() == 4);
  CHECK(plan.split.empty());
  CHECK(plan.prompts[1].begin > 4000);
  CHECK(plan.prompts[2].end <= 64);
  CHECK(plan_for(std::span(runs).last(1), 1000, geometry).prompts.empty());
}

TEST_CASE("a short run after a long prefix is split, also beside a prompt", "[attention]") {
  constexpr cuda::AttentionGeometry geometry{4, 128, 33, 4};
  const auto plan = plan_for(std::vector<TokenRun>{{0, 128, 0}, {128, 20, 100'000}}, 0, geometry);
  CHECK(plan.prompts.size() == 4);
  CHECK(std::ranges::max(share_keys(plan)) < 20'000);
}

}  // namespace troupe::testing
