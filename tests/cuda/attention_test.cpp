// The KV cache and attention on the device, against the scalar reference.

#include "gpu/cuda/attention.hpp"

#include <algorithm>
#include <catch2/catch.hpp>
#include <cmath>
#include <cstring>

#include "gpu/cpu/operation_sets.hpp"
#include "tests/cuda/support.hpp"
#include "tests/gpu/support.hpp"

namespace troupe::testing {
namespace {

/// Queries and weights are rounded to F16 on the device.
constexpr double attention_tolerance = 2e-3;

/// A sequence of `length` tokens, whose last `count` attend.
struct Asked {
  int length;
  int count;
};

struct AttentionCase {
  HeadShape heads;
  std::vector<Asked> sequences;
  int window = 0;
  int processors = 2;  // With few, even a short prompt goes to the prompt kernel.
  cuda::Precision precision = cuda::Precision::f32;
  float deviation = 1;
};

cuda::Context& with_processors(cuda::Context& context, int processors) {
  context.device.processors = processors;
  return context;
}

/// The sequences of a case, on shuffled pages of caches that are otherwise full of NaN.
struct AttentionBench {
  static constexpr int layer = 1;

  explicit AttentionBench(const AttentionCase& chosen)
      : setup(chosen),
        rule{1 / std::sqrt(static_cast<float>(setup.heads.head_dim)), setup.window},
        attention(with_processors(context, setup.processors)) {
    int page_count = 1;
    for (const Asked& asked : setup.sequences) page_count += (asked.length + 15) / 16;
    pages = random.shuffled_pages(page_count);
    std::span<const PageId> free = pages;
    for (const auto [length, count] : setup.sequences) {
      const auto own = free.first((length + 15) / 16);
      free = free.subspan(own.size());
      stored.push_back({tokens, length, 0, own});
      runs.push_back({tokens + length - count, count, length - count, own});
      tokens += length;
    }
    qkv = random.normal(tokens * setup.heads.qkv_width(), setup.deviation);
    cache = attention.make_cache({2, setup.heads, page_count});
    context.stream.fill(cache->memory().data(), 0xff, cache->memory().size());
    reference_cache = reference->make_cache({2, setup.heads, page_count});
  }

  Activations view(float* data) const { return {data, tokens, setup.heads.qkv_width()}; }

  int outputs() const {
    int count = 0;
    for (const TokenRun& run : runs) count += run.count;
    return count;
  }

  /// Leaves the device's part in the stream's batch.
  void store() {
    device_qkv = std::make_unique<OnDevice<float>>(context.stream, qkv);
    out = std::make_unique<OnDevice<float>>(
        context.stream, std::vector<float>(outputs() * setup.heads.query_width(), NAN));
    reference->rotate_and_store(view(qkv.data()), {}, {}, stored, *reference_cache, layer);
    attention.rotate_and_store(view(device_qkv->data()), {}, {}, stored, *cache, layer);
  }

  void attend() {
    attention.attend(view(device_qkv->data()), runs, *cache, layer, rule,
                     {out->data(), outputs(), setup.heads.query_width(), setup.precision});
  }

  std::vector<float> actual() const {
    std::vector<float> values = out->read();
    if (setup.precision == cuda::Precision::f32) return values;
    std::vector<std::uint16_t> bits(values.size());
    std::memcpy(bits.data(), values.data(), bits.size() * sizeof bits[0]);
    std::ranges::transform(bits, values.begin(),
                           setup.precision == cuda::Precision::f16 ? from_f16 : from_bf16);
    return values;
  }

  std::vector<float> expected() {
    std::vector<float> values(outputs() * setup.heads.query_width());
    reference->attend(view(qkv.data()), runs, *reference_cache, layer, rule,
                      {values.data(), outputs(), setup.heads.query_width()});
    return values;
  }

  AttentionCase setup;
  AttentionRule rule;
  Random random{1};
  cuda::Context context{test_limits};
  cuda::Attention attention;
  std::unique_ptr<Operations> reference = cpu::make_reference_operations();
  std::unique_ptr<KvCache> cache;
  std::unique_ptr<KvCache> reference_cache;
  std::vector<PageId> pages;
  std::vector<TokenRun> stored;
  std::vector<TokenRun> runs;
  int tokens = 0;
  std::vector<float> qkv;
  std::unique_ptr<OnDevice<float>> device_qkv;
  std::unique_ptr<OnDevice<float>> out;
};

void check_attention(const AttentionCase& setup, double tolerance = attention_tolerance) {
  CAPTURE(setup.heads.query_heads, setup.heads.kv_heads, setup.heads.head_dim, setup.window,
          setup.processors, setup.precision, setup.sequences[0].length, setup.sequences[0].count);
  AttentionBench bench(setup);
  bench.store();
  bench.attend();
  CHECK(worst_error(bench.actual(), bench.expected()) < tolerance);
}

}  // namespace

TEST_CASE("device attention takes every size of head and group", "[attention]") {
  const HeadShape heads =
      GENERATE(HeadShape{1, 1, 2}, HeadShape{50, 1, 6}, HeadShape{7, 1, 22}, HeadShape{4, 2, 38},
               HeadShape{6, 2, 64}, HeadShape{1, 1, 80}, HeadShape{3, 1, 96}, HeadShape{8, 2, 128},
               HeadShape{1, 1, 130}, HeadShape{2, 1, 256});
  check_attention({heads, {{150, 1}, {70, 35}, {9, 0}, {1, 1}, {33, 5}}, 0, 3});
}

TEST_CASE("decoding matches the reference around every page, tile and share", "[attention]") {
  const int processors = GENERATE(1, 5, 132);
  std::vector<Asked> sequences;
  for (const int edge : {16, 48, 64, 128, 192, 256}) {
    for (const int length : {edge - 1, edge, edge + 1}) sequences.push_back({length, 1});
  }
  sequences.insert(sequences.end(), {{130, 4}, {16, 16}, {135, 16}});
  check_attention({{3, 1, 16}, sequences, 0, processors});
}

TEST_CASE("prompts match the reference around every tile", "[attention]") {
  const int processors = GENERATE(1, 132);  // With many, the split kernel takes them.
  check_attention(
      {{1, 1, 64}, {{127, 127}, {128, 128}, {129, 129}, {65, 17}, {193, 33}}, 0, processors});
  check_attention({{5, 1, 8}, {{160, 52}, {63, 26}}, 0, processors});
}

TEST_CASE("a device's window matches the reference wherever it begins", "[attention]") {
  const int window = GENERATE(1, 2, 16, 17, 63, 64, 65, 130, 1000);
  check_attention({{2, 1, 8}, {{230, 70}, {260, 1}, {143, 9}, {17, 1}, {64, 1}}, window, 3});
}

TEST_CASE("device attention matches the reference for random batches", "[attention]") {
  Random random(GENERATE(range(0, 12)));
  const int kv_heads = random.between(1, 2);
  AttentionCase setup{{kv_heads * random.between(1, 6), kv_heads, 2 * random.between(1, 40)}};
  for (int i = random.between(1, 4); i > 0; --i) {
    const int length = random.between(1, 300);
    setup.sequences.push_back({length, random.between(1, std::min(length, i % 2 == 0 ? 40 : 3))});
  }
  setup.window = random.between(0, 1) * random.between(1, 200);
  setup.processors = random.between(1, 12);
  check_attention(setup);
}

TEST_CASE("device attention writes 16-bit outputs", "[attention]") {
  const std::vector<Asked> sequences = {{40, 20}, {300, 1}, {5, 2}};
  check_attention({{4, 2, 22}, sequences, 0, 3, cuda::Precision::f16}, 3e-3);
  check_attention({{4, 2, 22}, sequences, 0, 3, cuda::Precision::bf16}, 6e-3);
}

TEST_CASE("device attention is right for queries, keys and values beyond F16", "[attention]") {
  const auto precision = GENERATE(cuda::Precision::f32, cuda::Precision::f16);
  const float deviation = GENERATE(1e5F, 1e9F);
  check_attention({{2, 1, 16}, {{40, 20}, {300, 2}}, 0, 3, precision, deviation});
}

TEST_CASE("many parts merge to the same bits each time", "[attention]") {
  AttentionBench bench({{2, 1, 32}, {{1700, 1}}, 0, 16});
  bench.store();
  bench.attend();
  const std::vector<float> first = bench.actual();
  CHECK(worst_error(first, bench.expected()) < attention_tolerance);
  bench.context.stream.fill(bench.out->data(), 0xff, first.size() * sizeof(float));
  bench.attend();
  CHECK(same_bits(bench.actual(), first));
}

TEST_CASE("a NaN spoils only the tokens that see it", "[attention]") {
  const int count = GENERATE(12, 30);
  const int column = GENERATE(3, 8 + 3, 16 + 3);  // In the query, the key or the value.
  AttentionBench bench({{1, 1, 8}, {{20, 20}, {140, count}, {200, 1}}, 0, 3});
  bench.qkv[(20 + 135) * 24 + column] = NAN;
  bench.store();
  bench.attend();
  const std::vector<float> actual = bench.actual();
  const std::vector<float> expected = bench.expected();
  const int first_spoiled = 20 + count - 5;
  const int spoiled = column < 8 ? 1 : 5;
  for (int output = 0; output < bench.outputs(); ++output) {
    CAPTURE(count, column, output);
    const auto row = std::span(actual).subspan(output * 8, 8);
    if (output >= first_spoiled && output < first_spoiled + spoiled) {
      CHECK(std::isnan(row[3]));
    } else {
      CHECK(worst_error(row, std::span(expected).subspan(output * 8, 8)) < attention_tolerance);
    }
  }
}

TEST_CASE("a run reads pages that another run of its step wrote", "[attention]") {
  AttentionBench bench({{2, 1, 16}, {{40, 40}, {50, 18}}});
  const std::vector<PageId> shared = {bench.pages[0], bench.pages[1], bench.pages[5],
                                      bench.pages[6]};
  bench.runs[1].pages = shared;
  bench.stored = bench.runs;  // So some tokens are in no run.
  bench.store();
  bench.attend();
  CHECK(worst_error(bench.actual(), bench.expected()) < attention_tolerance);
}

TEST_CASE("the device normalises, rotates and stores heads as the reference does", "[attention]") {
  const auto [dim, dims] = GENERATE(table<int, int>(
      {{2, 2}, {38, 0}, {38, 18}, {64, 64}, {80, 20}, {96, 24}, {128, 128}, {256, 64}}));
  const bool interleaved = GENERATE(false, true);
  const bool normed = GENERATE(false, true);
  CAPTURE(dim, dims, interleaved, normed);
  AttentionBench bench({{6, 2, dim}, {{18, 1}, {2, 1}}});
  std::vector<float> weights = bench.random.normal(2 * dim, 0.7F);
  const OnDevice<float> device_weights(bench.context.stream, weights);
  const auto norms = [&](float* data) {
    if (!normed) return HeadNorms{};
    return HeadNorms{{Buffer(Buffer(), data), nullptr, 0.05F},
                     {Buffer(Buffer(), data + dim), nullptr, 0.2F}};
  };
  const std::vector<float> turns = bench.random.normal(bench.tokens * dims, 0.6F);
  const Rotations rotations{turns, dims, interleaved};
  bench.store();
  bench.reference->rotate_and_store(bench.view(bench.qkv.data()), norms(weights.data()), rotations,
                                    bench.stored, *bench.reference_cache, bench.layer);
  bench.attention.rotate_and_store(bench.view(bench.device_qkv->data()),
                                   norms(device_weights.data()), rotations, bench.stored,
                                   *bench.cache, bench.layer);
  bench.attend();
  CHECK(worst_error(bench.device_qkv->read(), bench.qkv) < 1e-5);
  CHECK(worst_error(bench.actual(), bench.expected()) < attention_tolerance);
}

TEST_CASE("steps of equal size replay one graph, whatever their rows", "[attention]") {
  AttentionBench bench({{4, 2, 16}, {{400, 6}, {70, 0}, {20, 0}}, 0, 4});
  cuda::Stream& stream = bench.context.stream;
  bench.store();
  stream.wait();
  // The step stores again what the cache holds, from the first tokens of `qkv`.
  const auto step = [&](const std::vector<int>& counts) {
    std::vector<float> inputs;
    bench.runs.clear();
    for (std::size_t i = 0; i < counts.size(); ++i) {
      const TokenRun& whole = bench.stored[i];
      const int first = whole.count - counts[i];
      bench.runs.push_back({bench.outputs(), counts[i], first, whole.pages});
      const Activations all = bench.view(bench.qkv.data());
      inputs.insert(inputs.end(), all.token(whole.first_token + first),
                    all.token(whole.first_token + whole.count));
    }
    stream.upload(std::as_bytes(std::span(inputs)), bench.device_qkv->data());
    bench.attention.rotate_and_store({bench.device_qkv->data(), 6, bench.setup.heads.qkv_width()},
                                     {}, {}, bench.runs, *bench.cache, bench.layer);
    bench.attend();
    for (std::size_t i = 0; i < counts.size(); ++i) {
      bench.runs[i].first_token = bench.stored[i].first_token + bench.runs[i].first_position;
    }
  };
  step({6});
  stream.submit_and_capture();
  const cuda::Stream::Counts before = stream.counts();
  for (const std::vector<int>& counts : {std::vector{1, 2, 3}, {0, 6}, {5, 0, 1}}) {
    step(counts);
    CHECK(worst_error(bench.actual(), bench.expected()) < attention_tolerance);
  }
  CHECK(stream.counts().replays == before.replays + 3);
  CHECK(stream.counts().launches == before.launches);
}

TEST_CASE("a decoding layer is one launch, and later layers stage nothing", "[attention]") {
  AttentionBench bench({{2, 1, 8}, {{300, 1}, {40, 3}}, 0, 4});
  cuda::Stream& stream = bench.context.stream;
  bench.store();
  bench.attend();
  const std::size_t room = stream.staging_room();
  bench.attend();
  CHECK(stream.staging_room() == room);
  bench.rule.window = 20;
  bench.attend();
  CHECK(worst_error(bench.actual(), bench.expected()) < attention_tolerance);
  CHECK(stream.counts().launches == 1 + 3);
}

TEST_CASE("real heads waste none of the pool, and larger ones are refused", "[attention]") {
  for (const int dim : {64, 80, 96, 128, 256}) {
    CHECK(cuda::device_page_bytes(32, {32, 8, dim}) == 32 * 16 * 2 * 8 * dim * 2);
  }
  cuda::Context context(test_limits);
  CHECK_THROWS_WITH(cuda::Attention(context).make_cache({1, {1, 1, 258}, 1}),
                    Catch::Contains("258") && Catch::Contains("256"));
}

TEST_CASE("the fullest batch fits the room that attention asks for", "[attention]") {
  constexpr int tokens = 600;
  constexpr int positions = 1000;
  const HeadShape heads = GENERATE(HeadShape{50, 1, 2}, HeadShape{1, 1, 256});
  const int rows = GENERATE(1, 40, 600);
  cuda::Context context({tokens, cuda::Attention::staging_bytes(heads, tokens, rows, positions)});
  cuda::Attention attention(with_processors(context, 1000));
  const auto cache = attention.make_cache({1, heads, 1});
  const std::vector<std::vector<PageId>> pages(rows, std::vector<PageId>(positions / 16 + 1));
  const int count = tokens / rows;
  std::vector<TokenRun> runs;
  runs.reserve(rows);
  for (int i = 0; i < rows; ++i) runs.push_back({i * count, count, positions - count, pages[i]});
  const std::vector<TokenRun> last_runs(runs.begin(), runs.end());
  const Activations qkv{nullptr, tokens, heads.qkv_width()};
  const std::vector<std::vector<float>> tables(2, std::vector<float>(tokens * heads.head_dim));
  for (const int kind : {0, 1}) {
    attention.rotate_and_store(qkv, {}, {tables[kind], heads.head_dim}, runs, *cache, 0);
    for (const auto list : {std::span<const TokenRun>(runs), std::span(last_runs)}) {
      CHECK_NOTHROW(attention.attend(qkv, list, *cache, 0, {1, kind * 900}, {nullptr, tokens}));
    }
  }
  context.stream.discard();
}

TEST_CASE("attention reaches pages past the 2^32nd number of a layer", "[attention][.][large]") {
  AttentionBench bench({{2, 1, 128}, {{100, 40}, {300, 1}}});
  constexpr int skipped = 1 << 20;  // Pages of 4,096 numbers.
  if (cuda::memory_state().free_bytes < std::int64_t{18} << 30) {
    WARN("skipped: this needs 18 GiB of free device memory");
    return;
  }
  bench.store();
  const std::vector<float> expected = bench.expected();
  bench.context.stream.wait();
  bench.cache = bench.attention.make_cache({2, bench.setup.heads, skipped + 100});
  // If offsets wrapped, each odd page would land on the even one before it.
  for (PageId& page : bench.pages) page += page % 2 * (skipped - 1);
  bench.attention.rotate_and_store(bench.view(bench.device_qkv->data()), {}, {}, bench.stored,
                                   *bench.cache, bench.layer);
  bench.attend();
  CHECK(worst_error(bench.actual(), expected) < attention_tolerance);
}

TEST_CASE("attention matches the reference for long contexts", "[attention][.][large]") {
  const HeadShape heads = GENERATE(HeadShape{8, 2, 128}, HeadShape{4, 2, 256});
  const int window = GENERATE(0, 1024);
  std::vector<Asked> sequences = {{8000, 1}, {1500, 300}, {3000, 5}};
  for (int i = 0; i < 60; ++i) sequences.push_back({1 + 7 * i, 1});
  check_attention({heads, sequences, window, cuda::open_device().processors});
}

}  // namespace troupe::testing
