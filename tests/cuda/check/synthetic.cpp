#include "tests/cuda/check/synthetic.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <fstream>
#include <random>
#include <stdexcept>
#include <vector>

#include "gpu/model/gguf.hpp"
#include "tests/files/writers.hpp"

namespace troupe::gpu_check {
namespace {

using testing::little_endian;

constexpr int model_positions = 8192;

struct Entry {
  std::string name;
  std::vector<std::int64_t> shape;  // A norm has one size.
};

std::vector<Entry> list_tensors(const ModelShape& shape) {
  const int width = shape.width;
  std::vector<Entry> entries = {{"token_embd.weight", {shape.vocabulary, width}},
                                {"output.weight", {shape.vocabulary, width}},
                                {"output_norm.weight", {width}}};
  const std::vector<Entry> layer = {{"attn_norm", {width}},
                                    {"attn_q", {width, width}},
                                    {"attn_k", {shape.kv_width(), width}},
                                    {"attn_v", {shape.kv_width(), width}},
                                    {"attn_output", {width, width}},
                                    {"ffn_norm", {width}},
                                    {"ffn_gate", {shape.mlp_width, width}},
                                    {"ffn_up", {shape.mlp_width, width}},
                                    {"ffn_down", {width, shape.mlp_width}}};
  for (int i = 0; i < shape.layers; ++i) {
    for (const Entry& entry : layer) {
      entries.push_back({fmt::format("blk.{}.{}.weight", i, entry.name), entry.shape});
    }
  }
  return entries;
}

json::Object model_settings(const ModelShape& shape) {
  return {{"general.architecture", "llama"},
          {"llama.block_count", shape.layers},
          {"llama.context_length", model_positions},
          {"llama.embedding_length", shape.width},
          {"llama.feed_forward_length", shape.mlp_width},
          {"llama.attention.head_count", shape.query_heads},
          {"llama.attention.head_count_kv", shape.kv_heads},
          {"llama.attention.layer_norm_rms_epsilon", 1e-5},
          {"llama.rope.freq_base", 500000}};
}

/// A SentencePiece vocabulary: the bytes, and then the shortest beginnings of words.
void add_tokenizer(int size, testing::GgufFile& file) {
  enum { normal = 1, unknown = 2, control = 3, byte = 6 };
  json::Array tokens = {"<unk>", "<s>", "</s>"};
  json::Array types = {int{unknown}, int{control}, int{control}};
  for (int value = 0; value < 256; ++value) {
    tokens.emplace_back(fmt::format("<0x{:02X}>", value));
    types.emplace_back(int{byte});
  }
  for (char letter = 'a'; letter <= 'z'; ++letter) tokens.emplace_back(std::string(1, letter));
  std::vector<std::string> words = {"▁"};
  for (std::size_t i = 0; std::ssize(tokens) < size; ++i) {
    tokens.emplace_back(words[i]);
    for (char letter = 'a'; letter <= 'z'; ++letter) words.push_back(words[i] + letter);
  }
  types.resize(size, int{normal});
  file.set("tokenizer.ggml.model", "llama");
  file.set("tokenizer.ggml.tokens", tokens);
  file.set("tokenizer.ggml.token_type", types);
  file.set("tokenizer.ggml.scores", json::Array(size, -0.5));
  file.set("tokenizer.ggml.bos_token_id", 1);
  file.set("tokenizer.ggml.eos_token_id", 2);
}

std::string ones(int count) {
  std::string bytes;
  for (int i = 0; i < count; ++i) bytes += little_endian(std::bit_cast<std::uint32_t>(1.0F), 4);
  return bytes;
}

/// Keeps a product's outputs as large as its inputs.
float weight_deviation(const ModelShape& shape) {
  return 1 / std::sqrt(static_cast<float>(shape.width));
}

void finish_file(std::ofstream& file, const std::filesystem::path& path) {
  file.close();
  if (!file) throw std::runtime_error(fmt::format("cannot write {}; set TMPDIR", path.string()));
}

}  // namespace

std::string random_values(ElementType type, std::int64_t count, float deviation, unsigned seed) {
  std::mt19937 random(seed);
  // The sum of four random bytes has a mean of 510 and a deviation of 148.
  const auto bell = [&] {
    const auto bits = static_cast<std::uint32_t>(random());
    const std::uint32_t sum = (bits & 255) + (bits >> 8 & 255) + (bits >> 16 & 255) + (bits >> 24);
    return (static_cast<float>(sum) - 510) / 148;
  };
  const auto level = [&](float steps, int largest) {
    return std::clamp(static_cast<int>(std::lround(bell() * steps)), -largest, largest);
  };
  std::string bytes;
  for (std::int64_t block = 0; block < count / block_values(type); ++block) {
    if (type == ElementType::bf16) {
      bytes += little_endian(std::bit_cast<std::uint32_t>(bell() * deviation) >> 16, 2);
    } else if (type == ElementType::q8_0) {
      bytes += little_endian(to_f16(deviation / 48), 2);
      for (int i = 0; i < 32; ++i) bytes += static_cast<char>(level(48, 127));
    } else {
      bytes += little_endian(to_f16(deviation / 3), 2);
      for (int i = 0; i < 16; ++i) {
        const int low = level(3, 7) + 8;
        bytes += static_cast<char>(low | (level(3, 7) + 8) << 4);
      }
    }
  }
  return bytes;
}

void write_model(const ModelShape& shape, const std::filesystem::path& path) {
  constexpr std::uint32_t gguf_f32 = 0;
  constexpr std::uint32_t gguf_bf16 = 30;
  testing::GgufFile model;
  for (const auto& [key, value] : model_settings(shape)) model.set(key, value);
  add_tokenizer(shape.vocabulary, model);
  unsigned seed = 0;
  for (const auto& [name, sizes] : list_tensors(shape)) {
    const std::vector<std::uint64_t> innermost_first(sizes.rbegin(), sizes.rend());
    if (sizes.size() == 1) {
      model.add(name, innermost_first, gguf_f32, ones(shape.width));
    } else {
      model.add(
          name, innermost_first, gguf_bf16,
          random_values(ElementType::bf16, sizes[0] * sizes[1], weight_deviation(shape), ++seed));
    }
  }
  std::ofstream file(path, std::ios::binary);
  file << model.bytes();
  finish_file(file, path);
}

ModelHeaders overlapping_model(const ModelShape& shape, ElementType type,
                               const std::filesystem::path& folder) {
  // The file is a norm, and then one stretch of values again and again. Its length is a prime
  // number of blocks, so that no two rows of a matrix are equal.
  constexpr std::int64_t stretch_values = 32 * 131'071;
  const std::string norm = ones(shape.width);
  const std::string stretch = random_values(type, stretch_values, weight_deviation(shape), 1);
  const std::int64_t stagger = *stored_bytes(type, {32 * 16});
  Gguf gguf{.path = folder / "weights", .metadata = model_settings(shape)};
  std::int64_t file_bytes = 0;
  for (const auto& [name, sizes] : list_tensors(shape)) {
    const bool is_norm = sizes.size() == 1;
    const ElementType stored = is_norm ? ElementType::f32 : type;
    const TensorRecord record{
        .type_name = std::string(element_name(stored)),
        .type = stored,
        .shape = sizes,
        .offset = is_norm ? 0 : std::ssize(norm) + stagger * std::ssize(gguf.records),
        .bytes = *stored_bytes(stored, sizes)};
    file_bytes = std::max(file_bytes, record.offset + record.bytes);
    gguf.records.emplace(name, record);
  }

  std::ofstream file(gguf.path, std::ios::binary);
  file << norm;
  while (file && file.tellp() < file_bytes) file << stretch;
  finish_file(file, gguf.path);
  const auto opened = std::make_shared<const ModelFile>(gguf.path);
  for (auto& [name, record] : gguf.records) record.file = opened;

  Checkpoint checkpoint(std::move(gguf));
  ModelConfig config = config_from_gguf(checkpoint.metadata(), checkpoint, "");
  return {std::move(checkpoint), std::move(config)};
}

}  // namespace troupe::gpu_check
