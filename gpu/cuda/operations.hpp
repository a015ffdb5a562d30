#pragma once

#include <string>

#include "gpu/cuda/attention.hpp"
#include "gpu/cuda/context.hpp"
#include "gpu/cuda/products.hpp"
#include "gpu/operations.hpp"

namespace troupe::cuda {

/// The operation set on a GPU. Its operations only queue their work.
class CudaOperations final : public Operations {
 public:
  /// While one lives, operations add to the stream's batch, and its owner submits that. Otherwise
  /// each submits its own work.
  class Batch {
   public:
    explicit Batch(CudaOperations& operations);
    /// Drops what was not submitted.
    ~Batch();
    Batch(const Batch&) = delete;
    Batch& operator=(const Batch&) = delete;

   private:
    CudaOperations& operations_;
  };

  /// `picks` is where `embed` finds the sampler's tokens.
  explicit CudaOperations(Context& context, const TokenId* picks = nullptr);

  std::string_view name() const override { return name_; }

  Buffer allocate(std::size_t floats) override;
  Buffer load_vector(const Tensor& tensor) override;
  std::unique_ptr<Matrix> load_matrix(const MatrixSource& source, Quant quant) override;
  std::unique_ptr<KvCache> make_cache(const KvShape& shape) override;
  void prepare_experts(const Experts& experts) override;
  void write(std::span<const std::byte> from, void* to) override;
  void read(const void* from, std::span<std::byte> to) override;

  void embed(const Matrix& table, std::span<const TokenId> ids, Activations out) override;
  void embed_add(const Matrix& table, std::span<const TokenId> ids, Activations sum) override;
  void scale(Activations values, float factor) override;
  void gather(Activations in, std::span<const int> picks, Activations out) override;
  void normalize(Activations in, const Norm& norm, Activations out) override;
  void normalize_add(Activations in, const Norm& norm, Activations sum) override;
  void project(const Matrix& matrix, Activations in, Activations out) override;
  void project_activated(const Matrix& matrix, Activation activation, Activations in,
                         Activations out) override;
  void project_some(const Matrix& matrix, Activations in, TokenMask wanted,
                    Activations out) override;
  void project_add(const Matrix& matrix, Activations in, Activations sum) override;
  void mix_experts(const Experts& experts, Activation activation, Activations in,
                   Activations sum) override;
  void rotate_and_store(Activations qkv, const HeadNorms& norms, const Rotations& rotations,
                        std::span<const TokenRun> runs, KvCache& cache, int layer) override;
  void attend(Activations qkv, std::span<const TokenRun> runs, const KvCache& cache, int layer,
              const AttentionRule& rule, Activations out) override;

 private:
  void launch_norm(Activations in, const Norm& norm, bool adds, Activations out);
  void submit_unless_batched();

  Context& context_;
  const TokenId* picks_;
  std::string name_;
  Products products_;
  Attention attention_;
  bool is_batched_ = false;
};

}  // namespace troupe::cuda
