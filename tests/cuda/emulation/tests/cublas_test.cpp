#include <cublasLt.h>

#include "tests/cuda/emulation/product.hpp"
#include "tests/cuda/emulation/tests/support.hpp"

namespace troupe::testing {
namespace {

/// [1 2 3; 4 5 6] * [1 0; 0 1; 2 2] = [7 8; 16 17], and `out` has a leading dimension of 3.
struct SmallProduct : Bench {
  SmallProduct() {
    cublasLtCreate(&library);
    cublasLtMatmulDescCreate(&description, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    cublasLtMatmulPreferenceCreate(&preference);
  }
  ~SmallProduct() {
    cublasLtMatmulPreferenceDestroy(preference);
    cublasLtMatmulDescDestroy(description);
    cublasLtDestroy(library);
  }

  void transpose(cublasLtMatmulDescAttributes_t which) const {
    const std::int32_t operation = CUBLAS_OP_T;
    cublasLtMatmulDescSetAttribute(description, which, &operation, sizeof operation);
  }

  cublasStatus_t choose() {
    int found = 0;
    return cublasLtMatmulAlgoGetHeuristic(library, description, &a, &b, &d, &d, preference, 1,
                                          &choice, &found);
  }

  cublasStatus_t multiply(const void* first, const void* second, float beta = 0) {
    const float alpha = 1;
    return cublasLtMatmul(library, description, &alpha, first, &a, second, &b, &beta, out.data(),
                          &d, out.data(), &d, &choice.algo, nullptr, 0, handle);
  }

  cublasLtHandle_t library = nullptr;
  cublasLtMatmulDesc_t description = nullptr;
  cublasLtMatmulPreference_t preference = nullptr;
  cublasLtMatmulHeuristicResult_t choice{};
  emulation::Layout a{CUDA_R_32F, 2, 3, 2};
  emulation::Layout b{CUDA_R_32F, 3, 2, 3};
  emulation::Layout d{CUDA_R_32F, 2, 2, 3};
  OnDevice<float> left{stream, {1, 4, 2, 5, 3, 6}};
  OnDevice<float> right{stream, {1, 0, 2, 0, 1, 2}};
  OnDevice<float> out{stream, {NAN, NAN, -1, NAN, NAN}};
};

TEST_CASE_METHOD(SmallProduct, "cuBLASLt is column-major, deferred, and reads C only to add it") {
  REQUIRE(choose() == CUBLAS_STATUS_SUCCESS);
  REQUIRE(multiply(left.data(), right.data()) == CUBLAS_STATUS_SUCCESS);
  CHECK(emulation::counts().kernel_launches == 0);
  CHECK(out.read() == std::vector<float>{7, 16, -1, 8, 17});
  multiply(left.data(), right.data(), 2);
  CHECK(out.read() == std::vector<float>{21, 48, -1, 24, 51});
}

TEST_CASE_METHOD(SmallProduct, "cuBLASLt transposes 16-bit matrices") {
  const cudaDataType type = GENERATE(CUDA_R_16F, CUDA_R_16BF);
  const auto pack = type == CUDA_R_16F ? cuda::pack_f16 : cuda::pack_bf16;
  const OnDevice first(stream, std::vector{pack(1, 2), pack(3, NAN), pack(4, 5), pack(6, NAN)});
  const OnDevice second(stream, std::vector{pack(1, 0), pack(0, 1), pack(2, 2)});
  transpose(CUBLASLT_MATMUL_DESC_TRANSA);
  transpose(CUBLASLT_MATMUL_DESC_TRANSB);
  a = {type, 3, 2, 4};
  b = {type, 2, 3, 2};
  choose();
  multiply(first.data(), second.data());
  CHECK(out.read() == std::vector<float>{7, 16, -1, 8, 17});
  d = {type, 2, 2, 2};
  choose();
  multiply(first.data(), second.data());
  CHECK(__float_as_uint(out.read()[1]) == pack(8, 17));
}

TEST_CASE_METHOD(SmallProduct, "cuBLASLt refuses what is not documented or was not chosen") {
  choose();
  d.stride = 2;
  CHECK(multiply(left.data(), right.data()) == CUBLAS_STATUS_NOT_SUPPORTED);
  const std::uint64_t bytes = 1024;
  constexpr auto workspace = CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES;
  CHECK(cublasLtMatmulPreferenceSetAttribute(preference, workspace, &bytes, 4) != 0);
  CHECK(cublasLtMatmulPreferenceSetAttribute(preference, workspace, &bytes, 8) == 0);
  choose();
  CHECK(multiply(left.data(), right.data()) == CUBLAS_STATUS_INVALID_VALUE);
  a.type = CUDA_R_16F;
  CHECK(choose() == CUBLAS_STATUS_NOT_SUPPORTED);
  a = {CUDA_R_32F, 2, 3, 1};
  CHECK(choose() == CUBLAS_STATUS_INVALID_VALUE);
  a = {CUDA_R_32F, 2, 4, 2};
  CHECK(choose() == CUBLAS_STATUS_INVALID_VALUE);
}

TEST_CASE_METHOD(SmallProduct, "cuBLASLt's operands must be as they were promised") {
  const auto with_a = [&](const float* first) {
    return last_words([&] {
      choose();
      multiply(first, right.data());
    });
  };
  alignas(256) static const float host[6] = {};
  CHECK_THAT(with_a(host), says("A: ") && says("not global memory"));
  CHECK_THAT(with_a(left.data() + 1), says("promised 256 bytes"));
  const std::uint32_t bytes = 4;
  cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
                                       &bytes, sizeof bytes);
  CHECK_THAT(with_a(left.data() + 1), says("out of bounds"));
  a.columns = b.rows = 2;
  CHECK_THAT(with_a(out.data()), says("A overlaps D"));
}

TEST_CASE("the library can be missing") {
  const emulation::ScopedSettings settings;
  void* library = cuda::open_library("libcublasLt.so.12");
  REQUIRE(library != nullptr);
  CHECK(cuda::find_symbol(library, "cublasLtMatmul") == reinterpret_cast<void*>(cublasLtMatmul));
  CHECK_THROWS_AS(cuda::find_symbol(library, "cublasSgemm"), cuda::Unusable);
  emulation::reset({.has_library = false});
  CHECK(cuda::open_library("libcublasLt.so.12") == nullptr);
}

}  // namespace
}  // namespace troupe::testing
