#include "gpu/cuda/kernels/common.cuh"
#include "tests/cuda/check/read.hpp"

namespace troupe::gpu_check {
namespace {

__global__ void __launch_bounds__(read_threads) read_pieces(ReadArgs args) {
  unsigned sum = 0;
  for (std::int64_t piece = blockIdx.x; piece < args.pieces; piece += gridDim.x) {
    const uint4* own =
        static_cast<const uint4*>(args.data) + piece * read_threads * read_loads + threadIdx.x;
    uint4 words[read_loads];
    for (int i = 0; i < read_loads; ++i) words[i] = __ldg(own + i * read_threads);
    for (const uint4& four : words) sum += four.x + four.y + four.z + four.w;
  }
  for (int distance = cuda::warp_lanes / 2; distance > 0; distance /= 2) {
    sum += __shfl_xor_sync(cuda::all_lanes, sum, distance);
  }
  if (cuda::lane_index() == 0) atomicAdd(args.sum, sum);
}

}  // namespace

cuda::Kernel<ReadArgs> read_kernel() {
  return cuda::describe(read_pieces, read_threads);
}

}  // namespace troupe::gpu_check
