#include "gpu/cuda/operations.hpp"

#include "gpu/cuda/kernels/rows.hpp"

namespace troupe::cuda {
namespace {

/// Whoever writes a product's input rounds it too, which spares a launch and half of the bytes.
Values values_of(Activations values) {
  return {values.data, values.tokens, values.width,
          values.feeds != nullptr ? input_precision(*values.feeds) : Precision::f32};
}

Activation usual_activation(const Matrix& matrix) {
  return is_gated(matrix) ? Activation::silu : Activation::none;
}

}  // namespace

CudaOperations::Batch::Batch(CudaOperations& operations) : operations_(operations) {
  operations.is_batched_ = true;
}

CudaOperations::Batch::~Batch() {
  operations_.context_.stream.discard();
  operations_.is_batched_ = false;
}

CudaOperations::CudaOperations(Context& context, const TokenId* picks)
    : context_(context),
      picks_(picks),
      name_("CUDA sm_" + std::to_string(context.device.architecture)),
      products_(context),
      attention_(context) {}

void CudaOperations::submit_unless_batched() {
  if (!is_batched_) context_.stream.submit();
}

Buffer CudaOperations::allocate(std::size_t floats) {
  return std::reinterpret_pointer_cast<float>(context_.weights.allocate(floats * sizeof(float)));
}

Buffer CudaOperations::load_vector(const Tensor& tensor) {
  const std::vector<float> values = to_floats(tensor);
  Buffer buffer = allocate(values.size());
  write(std::as_bytes(std::span(values)), buffer.get());
  return buffer;
}

std::unique_ptr<Matrix> CudaOperations::load_matrix(const MatrixSource& source, Quant quant) {
  return products_.load(source, quant);
}

std::unique_ptr<KvCache> CudaOperations::make_cache(const KvShape& shape) {
  return attention_.make_cache(shape);
}

void CudaOperations::prepare_experts(const Experts& experts) {
  products_.prepare(experts);
}

void CudaOperations::write(std::span<const std::byte> from, void* to) {
  context_.stream.upload(from, to);
}

void CudaOperations::read(const void* from, std::span<std::byte> to) {
  context_.stream.download(from, to);
}

void CudaOperations::embed(const Matrix& table, std::span<const TokenId> ids, Activations out) {
  products_.embed(table, ids, picks_, false, values_of(out));
  submit_unless_batched();
}

void CudaOperations::embed_add(const Matrix& table, std::span<const TokenId> ids, Activations sum) {
  products_.embed(table, ids, picks_, true, values_of(sum));
  submit_unless_batched();
}

void CudaOperations::scale(Activations values, float factor) {
  context_.stream.launch(copy_kernel(values.width), {values.tokens},
                         {values.data, nullptr, factor, values.width, values.data});
  submit_unless_batched();
}

void CudaOperations::gather(Activations in, std::span<const int> picks, Activations out) {
  context_.stream.launch(copy_kernel(in.width), {out.tokens},
                         {in.data, context_.stream.stage(picks), 1, in.width, out.data});
  submit_unless_batched();
}

void CudaOperations::launch_norm(Activations in, const Norm& norm, bool adds, Activations out) {
  context_.stream.launch(
      norm_kernel(in.width), {in.tokens},
      {in.data, norm.weight.get(), norm.bias.get(), norm.epsilon, adds, values_of(out)});
  submit_unless_batched();
}

void CudaOperations::normalize(Activations in, const Norm& norm, Activations out) {
  launch_norm(in, norm, false, out);
}

void CudaOperations::normalize_add(Activations in, const Norm& norm, Activations sum) {
  launch_norm(in, norm, true, sum);
}

void CudaOperations::project(const Matrix& matrix, Activations in, Activations out) {
  project_activated(matrix, usual_activation(matrix), in, out);
}

void CudaOperations::project_activated(const Matrix& matrix, Activation activation, Activations in,
                                       Activations out) {
  products_.multiply(matrix, activation, values_of(in), false, values_of(out));
  submit_unless_batched();
}

void CudaOperations::project_some(const Matrix& matrix, Activations in, TokenMask /*wanted*/,
                                  Activations out) {
  project(matrix, in, out);
}

void CudaOperations::project_add(const Matrix& matrix, Activations in, Activations sum) {
  products_.multiply(matrix, usual_activation(matrix), values_of(in), true, values_of(sum));
  submit_unless_batched();
}

void CudaOperations::mix_experts(const Experts& experts, Activation activation, Activations in,
                                 Activations sum) {
  products_.mix_experts(experts, activation, values_of(in), values_of(sum));
  submit_unless_batched();
}

void CudaOperations::rotate_and_store(Activations qkv, const HeadNorms& norms,
                                      const Rotations& rotations, std::span<const TokenRun> runs,
                                      KvCache& cache, int layer) {
  attention_.rotate_and_store(qkv, norms, rotations, runs, cache, layer);
  submit_unless_batched();
}

void CudaOperations::attend(Activations qkv, std::span<const TokenRun> runs, const KvCache& cache,
                            int layer, const AttentionRule& rule, Activations out) {
  attention_.attend(qkv, runs, cache, layer, rule, values_of(out));
  submit_unless_batched();
}

}  // namespace troupe::cuda
