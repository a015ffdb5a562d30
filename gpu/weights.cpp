#include "gpu/weights.hpp"

#include <fmt/core.h>

#include <cstring>
#include <initializer_list>
#include <string>

namespace troupe {
namespace {

struct Projection {
  std::string_view name;
  int rows = 0;
};

class LayerLoader {
 public:
  LayerLoader(const Checkpoint& checkpoint, const ModelConfig& config, int layer)
      : checkpoint_(checkpoint),
        config_(config),
        prefix_(fmt::format("{}.{}.", config.family->names.layers, layer)) {}

  LayerWeights load(Quant quant, Operations& operations) const {
    const TensorNames& names = config_.family->names;
    const HeadShape& heads = config_.heads;
    const int width = config_.width;
    const int mlp_width = config_.mlp_width;
    const MatrixSource qkv = source({{names.query, heads.query_width()},
                                     {names.key, heads.kv_width()},
                                     {names.value, heads.kv_width()}},
                                    width, config_.qkv_bias);
    const MatrixSource out =
        source({{names.attention_out, width}}, heads.query_width(), config_.attention_out_bias);
    MatrixSource gate_up =
        source({{names.gate, mlp_width}, {names.up, mlp_width}}, width, config_.mlp_bias);
    gate_up.gated = true;
    const MatrixSource down = source({{names.down, width}}, mlp_width, config_.mlp_bias);
    return {.attention_norm = operations.load_vector(norm(names.attention_norm)),
            .qkv = operations.load_matrix(qkv, quant),
            .attention_out = operations.load_matrix(out, quant),
            .mlp_norm = operations.load_vector(norm(names.mlp_norm)),
            .gate_up = operations.load_matrix(gate_up, quant),
            .down = operations.load_matrix(down, quant)};
  }

 private:
  Tensor norm(std::string_view name) const {
    return checkpoint_.vector(fmt::format("{}{}.weight", prefix_, name), config_.width);
  }

  MatrixSource source(std::initializer_list<Projection> parts, int columns, bool biased) const {
    MatrixSource result;
    for (const Projection& part : parts) {
      const std::string name = prefix_ + std::string(part.name);
      result.weights.push_back(checkpoint_.matrix(name + ".weight", part.rows, columns));
      if (biased) result.biases.push_back(checkpoint_.vector(name + ".bias", part.rows));
    }
    return result;
  }

  const Checkpoint& checkpoint_;
  const ModelConfig& config_;
  std::string prefix_;
};

bool is_copy(const Tensor& left, const Tensor& right) {
  return left.type == right.type &&
         std::memcmp(left.data.get(), right.data.get(), left.bytes().size()) == 0;
}

void load_embedding_and_head(const Checkpoint& checkpoint, const ModelConfig& config, Quant quant,
                             Operations& operations, Weights& weights) {
  std::string embedding_name = fmt::format("{}.weight", config.family->names.embedding);
  std::string head_name = fmt::format("{}.weight", config.family->names.head);
  // Of a tied pair, a file may keep either name. If it has both and they differ, both count.
  if (config.tied_embeddings && !checkpoint.contains(head_name)) head_name = embedding_name;
  if (config.tied_embeddings && !checkpoint.contains(embedding_name)) embedding_name = head_name;
  const Tensor embedding = checkpoint.matrix(embedding_name, config.vocab_size, config.width);
  const Tensor head = checkpoint.matrix(head_name, config.vocab_size, config.width);
  weights.embedding = operations.load_matrix({{embedding}}, quant);
  weights.head = head_name == embedding_name || is_copy(embedding, head)
                     ? weights.embedding
                     : operations.load_matrix({{head}}, quant);
}

}  // namespace

std::vector<const Matrix*> Weights::step_matrices() const {
  std::vector<const Matrix*> matrices;
  for (const LayerWeights& layer : layers) {
    for (const auto* matrix : {&layer.qkv, &layer.attention_out, &layer.gate_up, &layer.down}) {
      matrices.push_back(matrix->get());
    }
  }
  matrices.push_back(head.get());
  return matrices;
}

Weights load_weights(const Checkpoint& checkpoint, const ModelConfig& config, Quant quant,
                     Operations& operations) {
  Weights weights;
  // The largest tensors go first, while little else is in memory beside their mapped source.
  load_embedding_and_head(checkpoint, config, quant, operations, weights);
  weights.final_norm = operations.load_vector(
      checkpoint.vector(fmt::format("{}.weight", config.family->names.final_norm), config.width));
  for (int layer = 0; layer < config.layer_count; ++layer) {
    weights.layers.push_back(LayerLoader(checkpoint, config, layer).load(quant, operations));
  }
  return weights;
}

}  // namespace troupe
