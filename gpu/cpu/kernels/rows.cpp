#include "gpu/cpu/kernels/vector_math.hpp"
#include "gpu/model/tensor.hpp"

namespace troupe::cpu::TROUPE_ISA {
namespace {

template <Floats (*Widen)(Halves)>
void widen(const void* in, int count, float* out) {
  for_each_vector(count, [=](int i, int used) {
    store(Widen(load<Halves>(static_cast<const char*>(in) + 2 * i, used)), out + i, used);
  });
}

void narrow(const float* in, int count, std::uint16_t* out) {
  for_each_vector(count, [=](int i, int used) {
    const Floats values = greatest(splat(-largest_f16), load(in + i, used));
    store(narrow_f16(values > largest_f16 ? splat(largest_f16) : values), out + i, used);
  });
}

void add(const float* in, int count, float* sum) {
  for_each_vector(count, [=](int i, int used) {
    store(load(sum + i, used) + load(in + i, used), sum + i, used);
  });
}

void scale(const float* in, float factor, int count, float* out) {
  for_each_vector(count,
                  [=](int i, int used) { store(load(in + i, used) * factor, out + i, used); });
}

Floats sigmoid(Floats x) {
  const Floats decay = exp_nonpositive(-magnitude(x));
  return (x < 0.0F ? decay : splat(1)) / (1.0F + decay);
}

Floats silu(Floats x) {
  return x * sigmoid(x);
}

/// The tanh form, since (1 + tanh(y)) / 2 = sigmoid(2y). The first constant is 2 sqrt(2 / pi).
Floats gelu(Floats x) {
  return x * sigmoid(1.5957691216F * (x + 0.044715F * x * x * x));
}

template <Floats (*Activate)(Floats)>
void gate(const float* gates, const float* ups, int count, float* out) {
  for_each_vector(count, [=](int i, int used) {
    const Floats activated = Activate(load(gates + i, used));
    store(ups == nullptr ? activated : activated * load(ups + i, used), out + i, used);
  });
}

void subtract_mean(const float* in, int count, float* out) {
  Floats sums{};
  for_each_vector(count, [&](int i, int used) { sums += load(in + i, used); });
  const float mean = lane_sum(sums) / static_cast<float>(count);
  for_each_vector(count, [=](int i, int used) { store(load(in + i, used) - mean, out + i, used); });
}

void normalize(const float* in, const float* weight, float epsilon, int count, float* out) {
  Floats squares{};
  for_each_vector(count, [&](int i, int used) {
    const Floats values = load(in + i, used);
    squares = multiply_add(values, values, squares);
  });
  const float factor = 1 / __builtin_sqrtf(lane_sum(squares) / static_cast<float>(count) + epsilon);
  for_each_vector(count, [=](int i, int used) {
    store(load(in + i, used) * factor * load(weight + i, used), out + i, used);
  });
}

void rotate(const float* rotation, int dims, float* head) {
  const int half = dims / 2;
  for_each_vector(half, [=](int i, int used) {
    const Floats cosine = load(rotation + i, used);
    const Floats sine = load(rotation + half + i, used);
    const Floats x = load(head + i, used);
    const Floats y = load(head + half + i, used);
    store(x * cosine - y * sine, head + i, used);
    store(y * cosine + x * sine, head + half + i, used);
  });
}

void rotate_interleaved(const float* __restrict rotation, int dims, float* __restrict head) {
  const std::ptrdiff_t half = dims / 2;
  for (std::ptrdiff_t i = 0; i < half; ++i) {
    const float x = head[2 * i];
    const float y = head[2 * i + 1];
    head[2 * i] = x * rotation[i] - y * rotation[half + i];
    head[2 * i + 1] = y * rotation[i] + x * rotation[half + i];
  }
}

}  // namespace

constinit const RowKernels row_kernels = {
    .widen_f16 = widen<widen_f16>,
    .widen_bf16 = widen<widen_bf16>,
    .narrow_f16 = narrow,
    .add = add,
    .scale = scale,
    .gate_silu = gate<silu>,
    .gate_gelu = gate<gelu>,
    .subtract_mean = subtract_mean,
    .normalize = normalize,
    .rotate = rotate,
    .rotate_interleaved = rotate_interleaved,
};

}  // namespace troupe::cpu::TROUPE_ISA
