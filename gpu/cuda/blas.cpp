#include "gpu/cuda/blas.hpp"

#include <cublasLt.h>
#include <fmt/core.h>

#include <compare>
#include <map>

namespace troupe::cuda {
namespace {

void* open_blas() {
  const std::string name = fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR);
  if (void* library = open_library(name.c_str())) return library;
  throw Unusable(fmt::format("{} is missing; install cuBLAS {}, or name its folder in {}", name,
                             CUBLAS_VER_MAJOR, "LD_LIBRARY_PATH"));
}

struct BlasFunctions {
  void* library = open_blas();

#define TROUPE_FIND(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(find_symbol(library, #name))
  TROUPE_FIND(cublasLtCreate);
  TROUPE_FIND(cublasLtDestroy);
  TROUPE_FIND(cublasLtGetStatusString);
  TROUPE_FIND(cublasLtMatmul);
  TROUPE_FIND(cublasLtMatmulAlgoGetHeuristic);
  TROUPE_FIND(cublasLtMatmulDescCreate);
  TROUPE_FIND(cublasLtMatmulDescDestroy);
  TROUPE_FIND(cublasLtMatmulDescSetAttribute);
  TROUPE_FIND(cublasLtMatmulPreferenceCreate);
  TROUPE_FIND(cublasLtMatmulPreferenceDestroy);
  TROUPE_FIND(cublasLtMatmulPreferenceSetAttribute);
  TROUPE_FIND(cublasLtMatrixLayoutCreate);
  TROUPE_FIND(cublasLtMatrixLayoutDestroy);
#undef TROUPE_FIND
};

template <class Handle>
using BlasObject = std::shared_ptr<std::remove_pointer_t<Handle>>;

/// Of every row; no algorithm asks for more than 256.
std::uint32_t row_alignment(const void* first, int stride, Precision precision) {
  const std::uintptr_t row_bytes = std::uintptr_t{precision == Precision::f32 ? 4U : 2U} * stride;
  const std::uintptr_t bits = reinterpret_cast<std::uintptr_t>(first) | row_bytes | 256;
  return static_cast<std::uint32_t>(bits & -bits);
}

}  // namespace

// cuBLASLt's matrices are columns, so it sees out[rows x tokens] = weights^T * in.
class Blas::Library {
 public:
  struct Call {
    Library* library;
    DenseProduct product;
  };

  // Hopper's fastest algorithms need the larger workspace.
  explicit Library(int architecture) {
    workspace_.reserve(std::size_t{architecture >= 90 ? 32U : 4U} << 20);
    cublasLtHandle_t handle = nullptr;
    if (const cublasStatus_t status = api_.cublasLtCreate(&handle)) {
      throw Unusable(
          fmt::format("cuBLASLt did not start: {}", api_.cublasLtGetStatusString(status)));
    }
    handle_ = {handle, api_.cublasLtDestroy};
    cublasLtMatmulDesc_t operation = nullptr;
    require(api_.cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    operation_ = {operation, api_.cublasLtMatmulDescDestroy};
    const std::int32_t transposed = CUBLAS_OP_T;
    require(api_.cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_TRANSA, &transposed,
                                                sizeof transposed));
  }

  static void run(const Call& call, CUstream_st* stream) {
    call.library->multiply(call.product, stream);
  }

 private:
  static constexpr std::size_t most_plans = 4096;

  struct Shape {
    int rows;
    int columns;
    int tokens;
    int out_stride;
    Precision precision;
    std::uint32_t weights_alignment;
    std::uint32_t in_alignment;
    std::uint32_t out_alignment;

    auto operator<=>(const Shape&) const = default;
  };

  struct Plan {
    BlasObject<cublasLtMatrixLayout_t> weights;
    BlasObject<cublasLtMatrixLayout_t> in;
    BlasObject<cublasLtMatrixLayout_t> out;
    cublasLtMatmulAlgo_t algorithm{};
  };

  void require(cublasStatus_t status) const {
    if (status == CUBLAS_STATUS_SUCCESS) return;
    throw std::runtime_error(fmt::format("the GPU failed in a matrix product (cuBLASLt: {})",
                                         api_.cublasLtGetStatusString(status)));
  }

  BlasObject<cublasLtMatrixLayout_t> layout(Precision precision, int length, int count,
                                            int stride) const {
    const cudaDataType type = precision == Precision::f32   ? CUDA_R_32F
                              : precision == Precision::f16 ? CUDA_R_16F
                                                            : CUDA_R_16BF;
    cublasLtMatrixLayout_t made = nullptr;
    require(api_.cublasLtMatrixLayoutCreate(&made, type, length, count, stride));
    return {made, api_.cublasLtMatrixLayoutDestroy};
  }

  Plan make_plan(const Shape& shape) const {
    Plan plan{layout(shape.precision, shape.columns, shape.rows, shape.columns),
              layout(shape.precision, shape.columns, shape.tokens, shape.columns),
              layout(Precision::f32, shape.rows, shape.tokens, shape.out_stride)};
    cublasLtMatmulPreference_t preference = nullptr;
    require(api_.cublasLtMatmulPreferenceCreate(&preference));
    const BlasObject<cublasLtMatmulPreference_t> owner(preference,
                                                       api_.cublasLtMatmulPreferenceDestroy);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      require(
          api_.cublasLtMatmulPreferenceSetAttribute(preference, attribute, &value, sizeof value));
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{workspace_.bytes()});
    // Parts of a split sum then meet in F32, and in a fixed order.
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
           std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, shape.weights_alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, shape.in_alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, shape.out_alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, shape.out_alignment);
    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    require(api_.cublasLtMatmulAlgoGetHeuristic(handle_.get(), operation_.get(), plan.weights.get(),
                                                plan.in.get(), plan.out.get(), plan.out.get(),
                                                preference, 1, &best, &found));
    require(found == 0 ? CUBLAS_STATUS_NOT_SUPPORTED : best.state);
    plan.algorithm = best.algo;
    return plan;
  }

  const Plan& find_plan(const Shape& shape) {
    if (const auto known = plans_.find(shape); known != plans_.end()) return known->second;
    if (plans_.size() == most_plans) plans_.clear();
    return plans_.emplace(shape, make_plan(shape)).first->second;
  }

  void multiply(const DenseProduct& product, CUstream_st* stream) {
    const Values& in = product.in;
    const Plan& plan =
        find_plan({product.rows, in.width, in.tokens, product.out_stride, in.precision,
                   row_alignment(product.weights, in.width, in.precision),
                   row_alignment(in.data, in.width, in.precision),
                   row_alignment(product.out, product.out_stride, Precision::f32)});
    const float alpha = 1;
    const float beta = product.adds ? 1 : 0;
    require(api_.cublasLtMatmul(handle_.get(), operation_.get(), &alpha, product.weights,
                                plan.weights.get(), in.data, plan.in.get(), &beta, product.out,
                                plan.out.get(), product.out, plan.out.get(), &plan.algorithm,
                                workspace_.as<void>(), workspace_.bytes(), stream));
  }

  BlasFunctions api_;
  BlasObject<cublasLtHandle_t> handle_;
  BlasObject<cublasLtMatmulDesc_t> operation_;
  std::map<Shape, Plan> plans_;
  Scratch workspace_;  // Freed first, which waits for the products that still run.
};

Blas::Blas(Context& context)
    : stream_(context.stream), library_(std::make_unique<Library>(context.device.architecture)) {}

Blas::~Blas() = default;

void Blas::multiply(const DenseProduct& product) {
  stream_.call(Library::run, {library_.get(), product});
}

}  // namespace troupe::cuda
