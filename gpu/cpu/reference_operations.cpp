#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numbers>
#include <numeric>

#include "gpu/cpu/host_operations.hpp"
#include "gpu/cpu/operation_sets.hpp"
#include "gpu/cpu/panel_format.hpp"

namespace troupe::cpu {
namespace {

/// Adds in the order of a vector's lanes: a scale that differed in its last bit could round a value
/// the other way, and comparisons with the reference would have to allow for that.
float sum_squares(const float* half) {
  std::array<float, q8_pair_distance> sums{};
  for (int i = 0; i < q8_pair_distance; ++i) {
    sums[i] = half[i] * half[i] + half[i + q8_pair_distance] * half[i + q8_pair_distance];
  }
  for (int distance = q8_pair_distance / 2; distance > 0; distance /= 2) {
    for (int i = 0; i < distance; ++i) sums[i] += sums[i + distance];
  }
  return sums[0];
}

enum class Role { weights, inputs };

/// Replaces each value by the nearest that Q8 can hold.
void round_to_q8(std::span<float> values, Role role) {
  for (std::size_t first = 0; first < values.size(); first += q8_block) {
    const auto part = values.subspan(first, std::min<std::size_t>(q8_block, values.size() - first));
    std::array<float, q8_block> block{};
    std::ranges::copy(part, block.begin());
    float peak = 0;
    for (int i = 0; i < q8_block; ++i) {
      peak = std::max(peak, std::abs(block[i]));
      if (role == Role::inputs) {
        peak = std::max(peak, std::abs(block[i] + block[i ^ q8_pair_distance]));
      }
    }
    float scale = q8_scale(peak, sum_squares(block.data()), sum_squares(block.data() + q8_half));
    if (role == Role::weights) scale = q8_weight_scale(scale);
    for (float& value : part) value = std::nearbyint(value * (1 / scale)) * scale;
  }
}

void round_to_q4(std::span<float> values) {
  std::vector<Group> groups(divide_up<std::size_t>(values.size(), group_values));
  quantize_q4(values, groups.data());
  std::vector<float> rounded(groups.size() * group_values);
  for (std::size_t i = 0; i < groups.size(); ++i) {
    dequantize(scheme_of(ElementType::q4_0), groups[i], &rounded[i * group_values]);
  }
  std::copy_n(rounded.begin(), values.size(), values.begin());
}

struct PlainMatrix final : Matrix {
  std::string_view format() const override { return name; }
  std::span<const std::byte> memory() const override { return std::as_bytes(std::span(values)); }

  std::span<const float> row(int index) const {
    return std::span(values).subspan(index * columns, columns);
  }

  double dot(int index, std::span<const float> input) const {
    const float* weights = row(index).data();
    double sum = bias.empty() ? 0 : bias[index];
    for (std::size_t i = 0; i < columns; ++i) sum += double{weights[i]} * input[i];
    return sum;
  }

  std::vector<float> values;
  std::vector<float> bias;
  std::size_t columns = 0;
  std::string_view name = "F32";
  std::vector<bool> quantized;  // For each row: whether it meets inputs rounded to Q8.
  bool gated = false;
};

/// [page][layer][position in the page][the heads of keys, then those of values]. A head is F16, or
/// a float scale and then int8 codes.
struct PlainCache final : KvCache {
  explicit PlainCache(const KvShape& kv_shape) : shape(kv_shape), data(map_memory(bytes())) {}

  std::size_t head_bytes() const {
    const std::size_t dim = shape.heads.head_dim;
    return shape.type == KvType::q8 ? sizeof(float) + dim : sizeof(std::uint16_t) * dim;
  }
  std::size_t bytes() const {
    return head_bytes() * shape.page_count * shape.layer_count * page_tokens * 2 *
           shape.heads.kv_heads;
  }
  std::span<std::byte> memory() override { return {data.get(), bytes()}; }

  std::byte* slot(std::span<const PageId> pages, int position, int layer, int head) const {
    const std::size_t page = pages[position / page_tokens];
    const auto index = (page * shape.layer_count + layer) * page_tokens + position % page_tokens;
    return data.get() + (index * 2 * shape.heads.kv_heads + head) * head_bytes();
  }

  void write(std::span<const float> values, std::byte* head) const {
    if (shape.type == KvType::f16) {
      std::ranges::transform(values, reinterpret_cast<std::uint16_t*>(head), to_f16);
      return;
    }
    float peak = 0;
    for (const float value : values) peak = std::max(peak, std::abs(value)) + 0 * value;
    const float scale = kv_scale(peak);
    std::memcpy(head, &scale, sizeof scale);
    for (std::size_t i = 0; i < values.size(); ++i) {
      head[sizeof scale + i] = static_cast<std::byte>(std::lrint(values[i] * (1 / scale)));
    }
  }

  double read(const std::byte* head, int i) const {
    if (shape.type == KvType::f16) return from_f16(reinterpret_cast<const std::uint16_t*>(head)[i]);
    float scale = 0;
    std::memcpy(&scale, head, sizeof scale);
    return double{scale} * static_cast<std::int8_t>(head[sizeof scale + i]);
  }

  KvShape shape;
  std::shared_ptr<std::byte> data;
};

void attend_head(const float* query, const PlainCache& cache, std::span<const PageId> pages,
                 int own_position, int layer, int kv_head, const AttentionRule& rule, float* out) {
  const HeadShape& heads = cache.shape.heads;
  const int dim = heads.head_dim;
  const int length = own_position + 1;
  const int first = rule.window == 0 ? 0 : std::max(0, length - rule.window);
  std::vector<double> scores(length);
  for (int position = first; position < length; ++position) {
    const std::byte* key = cache.slot(pages, position, layer, kv_head);
    for (int i = 0; i < dim; ++i) scores[position] += query[i] * cache.read(key, i);
    scores[position] *= rule.score_scale;
  }
  const double peak = *std::max_element(scores.begin() + first, scores.end());
  double total = 0;
  std::vector<double> sums(dim);
  for (int position = first; position < length; ++position) {
    const std::byte* value = cache.slot(pages, position, layer, heads.kv_heads + kv_head);
    const double weight = std::exp(scores[position] - peak);
    total += weight;
    for (int i = 0; i < dim; ++i) sums[i] += weight * cache.read(value, i);
  }
  for (int i = 0; i < dim; ++i) out[i] = static_cast<float>(sums[i] / total);
}

double activate(Activation activation, double x) {
  if (activation == Activation::none) return x;
  if (activation == Activation::silu) return x / (1 + std::exp(-x));
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

void add_product(const PlainMatrix& plain, Activation activation, Activations in, Activations sum) {
  for (int token = 0; token < in.tokens; ++token) {
    const std::vector<float> exact(in.token(token), in.token(token + 1));
    std::vector<float> rounded = exact;
    round_to_q8(rounded, Role::inputs);
    const auto dot = [&](int row) {
      return plain.dot(row, plain.quantized[row] ? rounded : exact);
    };
    for (int row = 0; row < sum.width; ++row) {
      double value = activate(activation, dot(row));
      if (plain.gated) value *= dot(sum.width + row);
      sum.token(token)[row] += static_cast<float>(value);
    }
  }
}

void rotate_head(const Rotations& rotations, int token, float* head) {
  const int half = rotations.dims / 2;
  const float* cosines = rotations.table.data() + token * rotations.dims;
  const float* sines = cosines + half;
  for (int pair = 0; pair < half; ++pair) {
    float& first = head[rotations.interleaved ? 2 * pair : pair];
    float& second = head[rotations.interleaved ? 2 * pair + 1 : pair + half];
    const float x = first;
    first = x * cosines[pair] - second * sines[pair];
    second = second * cosines[pair] + x * sines[pair];
  }
}

class ReferenceOperations final : public HostOperations {
 public:
  std::string_view name() const override { return "scalar reference"; }

  std::unique_ptr<Matrix> load_matrix(const MatrixSource& source, Quant quant) override {
    auto matrix = std::make_unique<PlainMatrix>();
    matrix->columns = source.weights.front().columns;
    matrix->gated = source.gated;
    const auto join = [](const std::vector<Tensor>& parts, std::vector<float>& out) {
      for (const Tensor& part : parts) {
        const std::vector<float> values = to_floats(part);
        out.insert(out.end(), values.begin(), values.end());
      }
    };
    join(source.weights, matrix->values);
    join(source.biases, matrix->bias);
    for (const Tensor& part : source.weights) {
      const PanelFormat format(part.type, quant);
      if (format.quantized()) matrix->name = format.name();
      for (int i = 0; i < part.rows; ++i) {
        const auto row = std::span(matrix->values)
                             .subspan(matrix->quantized.size() * matrix->columns, matrix->columns);
        if (format.is_q8()) round_to_q8(row, Role::weights);
        if (quant == Quant::q4 && !is_quantized(part.type)) round_to_q4(row);
        matrix->quantized.push_back(format.quantized());
      }
    }
    return matrix;
  }

  std::unique_ptr<KvCache> make_cache(const KvShape& shape) override {
    return std::make_unique<PlainCache>(shape);
  }

  void embed(const Matrix& table, std::span<const TokenId> ids, Activations out) override {
    for (int token = 0; token < out.tokens; ++token) {
      std::ranges::copy(static_cast<const PlainMatrix&>(table).row(ids[token]), out.token(token));
    }
  }

  void embed_add(const Matrix& table, std::span<const TokenId> ids, Activations sum) override {
    for (int token = 0; token < sum.tokens; ++token) {
      const auto row = static_cast<const PlainMatrix&>(table).row(ids[token]);
      for (int i = 0; i < sum.width; ++i) sum.token(token)[i] += row[i];
    }
  }

  void scale(Activations values, float factor) override {
    for (float& value : std::span(values.data, values.token(values.tokens))) value *= factor;
  }

  void normalize(Activations in, const Norm& norm, Activations out) override {
    for (int token = 0; token < in.tokens; ++token) {
      const float* values = in.token(token);
      const double mean =
          norm.bias ? std::accumulate(values, values + in.width, 0.0) / in.width : 0;
      double squares = 0;
      for (int i = 0; i < in.width; ++i) squares += (values[i] - mean) * (values[i] - mean);
      const double factor = 1 / std::sqrt(squares / in.width + norm.epsilon);
      for (int i = 0; i < in.width; ++i) {
        const double bias = norm.bias ? norm.bias.get()[i] : 0;
        out.token(token)[i] =
            static_cast<float>((values[i] - mean) * factor * norm.weight.get()[i] + bias);
      }
    }
  }

  void normalize_add(Activations in, const Norm& norm, Activations sum) override {
    normalize(in, norm, in);
    std::transform(in.data, in.token(in.tokens), sum.data, sum.data, std::plus());
  }

  void project_activated(const Matrix& matrix, Activation activation, Activations in,
                         Activations out) override {
    std::fill(out.data, out.token(out.tokens), 0.0F);
    add_product(static_cast<const PlainMatrix&>(matrix), activation, in, out);
  }

  void project(const Matrix& matrix, Activations in, Activations out) override {
    std::fill(out.data, out.token(out.tokens), 0.0F);
    project_add(matrix, in, out);
  }

  void project_some(const Matrix& matrix, Activations in, TokenMask /*wanted*/,
                    Activations out) override {
    project(matrix, in, out);
  }

  void project_add(const Matrix& matrix, Activations in, Activations sum) override {
    const auto& plain = static_cast<const PlainMatrix&>(matrix);
    add_product(plain, plain.gated ? Activation::silu : Activation::none, in, sum);
  }

  void mix_experts(const Experts& experts, Activation activation, Activations in,
                   Activations sum) override {
    const ExpertShape& shape = experts.shape;
    std::vector<float> scores(shape.count);
    std::vector<float> inner(shape.width);
    std::vector<float> result(sum.width);
    for (int token = 0; token < in.tokens; ++token) {
      const Activations one{in.token(token), 1, in.width};
      project(*experts.router, one, {scores.data(), 1, shape.count});
      const auto is_used = [&](int expert) {
        int better = 0;
        for (int i = 0; i < shape.count; ++i) {
          better += scores[i] > scores[expert] || (scores[i] == scores[expert] && i < expert);
        }
        return better < shape.used;
      };
      const double peak = *std::ranges::max_element(scores);
      double total = 0;
      for (int i = 0; i < shape.count; ++i) {
        if (!shape.renormalized || is_used(i)) total += std::exp(scores[i] - peak);
      }
      for (int expert = 0; expert < shape.count; ++expert) {
        if (!is_used(expert)) continue;
        const Mlp& mlp = experts.mlps[expert];
        project_activated(*mlp.up, activation, one, {inner.data(), 1, shape.width});
        project(*mlp.down, {inner.data(), 1, shape.width}, {result.data(), 1, sum.width});
        const double share = std::exp(scores[expert] - peak) / total;
        for (int i = 0; i < sum.width; ++i)
          sum.token(token)[i] += static_cast<float>(share * result[i]);
      }
    }
  }

  void rotate_and_store(Activations qkv, const HeadNorms& norms, const Rotations& rotations,
                        std::span<const TokenRun> runs, KvCache& cache, int layer) override {
    const auto& plain = static_cast<const PlainCache&>(cache);
    const HeadShape& heads = plain.shape.heads;
    for (const TokenRun& run : runs) {
      for (int i = 0; i < run.count; ++i) {
        float* token = qkv.token(run.first_token + i);
        for (int head = 0; head < heads.query_heads + heads.kv_heads; ++head) {
          const Activations values{token + head * heads.head_dim, 1, heads.head_dim};
          const Norm& norm = head < heads.query_heads ? norms.query : norms.key;
          if (norm.weight) normalize(values, norm, values);
          rotate_head(rotations, run.first_token + i, values.data);
        }
        for (int head = 0; head < 2 * heads.kv_heads; ++head) {
          const float* values = token + heads.query_width() + head * heads.head_dim;
          plain.write({values, values + heads.head_dim},
                      plain.slot(run.pages, run.first_position + i, layer, head));
        }
      }
    }
  }

  void attend(Activations qkv, std::span<const TokenRun> runs, const KvCache& cache, int layer,
              const AttentionRule& rule, Activations out) override {
    const auto& plain = static_cast<const PlainCache&>(cache);
    const HeadShape& heads = plain.shape.heads;
    int output = 0;
    for (const TokenRun& run : runs) {
      for (int i = 0; i < run.count; ++i, ++output) {
        for (int head = 0; head < heads.query_heads; ++head) {
          const int offset = head * heads.head_dim;
          attend_head(qkv.token(run.first_token + i) + offset, plain, run.pages,
                      run.first_position + i, layer, head / heads.group_size(), rule,
                      out.token(output) + offset);
        }
      }
    }
  }
};

}  // namespace

std::unique_ptr<Operations> make_reference_operations() {
  return std::make_unique<ReferenceOperations>();
}

}  // namespace troupe::cpu
