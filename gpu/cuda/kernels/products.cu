// Products with few tokens, whose speed is that of reading the weights.
//
// Weights go from memory straight into registers, as the 16-row side of the tensor cores' product;
// the 8-column side is an octet of tokens. The order of a sum's terms is free, so each lane takes
// eight neighbouring columns of both. A warp starts all the loads of a step before it uses any.

#include "gpu/cuda/kernels/products.hpp"

#include "gpu/cuda/kernels/epilogue.cuh"
#include "gpu/cuda/kernels/weight_tiles.cuh"

namespace troupe::cuda {
namespace {

/// The warps that a processor holds: with 168 registers for each thread, or with 255.
template <int Octets>
constexpr int resident_warps = Octets < 4 ? 12 : 8;

template <int Octets>
struct WarpSums {
  float values[Octets * 8][product_strip_rows];
};
static_assert(resident_warps<4> * sizeof(WarpSums<4>) <= 48 << 10, "more would need permission");

/// Spreads a warp's stores over the banks.
__device__ __forceinline__ int row_slot(int token, int row) {
  return row ^ token / 2 % 4 * 8;
}

/// As many as the registers hold. For one octet, a warp has 4 to 9 KB of weights in flight.
template <class T, int Octets>
constexpr int step_units = Octets == 1 && T::is_quantized                    ? 4
                           : Octets == 4 && T::has_offset && T::factors == 0 ? 1
                                                                             : 2;
constexpr int f32_step_columns = 16;

/// What one warp does.
struct StripJob {
  WeightData weights;
  int first;  // Token, or place in the list of choices.
  int count;
  int tops[2];  // The first row of each tile.
  int split;
};

template <int Octets>
__device__ __forceinline__ StripJob find_job(const ProductArgs& args) {
  const int first = static_cast<int>(blockIdx.x) * Octets * 8;
  StripJob job{args.weights, first, min(Octets * 8, args.in.tokens - first), {}, 0};
  if (args.experts != nullptr) {
    const ExpertTask task = args.work.tasks[blockIdx.x];
    job.weights = args.experts[task.expert];
    job.first = task.first;
    job.count = task.count;
  }
  const int strips = static_cast<int>(blockDim.x) / warp_lanes / args.splits;
  const int strip = static_cast<int>(blockIdx.y) * strips + warp_index() / args.splits;
  job.tops[0] = strip * (args.epilogue.is_gated ? weight_tile_rows : product_strip_rows);
  job.tops[1] = job.tops[0] + (args.epilogue.is_gated ? args.rows / 2 : weight_tile_rows);
  job.split = warp_index() % args.splits;
  return job;
}

/// Spare places repeat the last token, which costs no traffic.
template <class Element>
__device__ __forceinline__ const Element* find_input(const ProductArgs& args, const StripJob& job,
                                                     int token) {
  int row = job.first + min(token, job.count - 1);
  if (args.experts != nullptr) row = args.work.choices[row] / args.work.choices_per_input;
  return static_cast<const Element*>(args.in.data) + std::int64_t{row} * args.in.width;
}

/// This lane's row of floats on one side of a tile.
template <class Element>
__device__ __forceinline__ const Element* find_row(const ProductArgs& args, const StripJob& job,
                                                   int tile, int side) {
  const int row = min(job.tops[tile] + side * 8 + lane_index() / 4, args.rows - 1);
  return reinterpret_cast<const Element*>(job.weights.values) + std::int64_t{row} * args.in.width;
}

template <class T>
__device__ __forceinline__ const std::byte* find_own_tile(const ProductArgs& args,
                                                          const StripJob& job, int tile) {
  return find_tile<T>(job.weights.values, count_units(args.in.width),
                      min(job.tops[tile], args.rows - 1) / weight_tile_rows);
}

/// Past the end it reads the last columns again, and those meet zeros.
template <class T>
__device__ __forceinline__ Unit load_weights(const ProductArgs& args, const StripJob& job, int tile,
                                             int index) {
  if constexpr (T::is_quantized) {
    if constexpr (T::factors == 0) index = min(index, count_units(args.in.width) - 1);
    return load_unit<T>(find_own_tile<T>(args, job, tile), index, lane_index());
  } else {
    Unit unit{};
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      const int column = index * unit_columns + word / 2 * 32 + lane_index() % 4 * 8;
      const std::uint16_t* from =
          find_row<std::uint16_t>(args, job, tile, word % 2) + min(column, args.in.width - 8);
      load_words<4>(from, 0, unit.codes + word * 4);
    }
    return unit;
  }
}

/// The four pairs that meet this lane's weights in the group that begins at `column`. With
/// __ldg, they could be loaded after the step's barrier.
template <class T>
__device__ __forceinline__ void load_inputs(const std::uint16_t* token, int width, int column,
                                            std::uint32_t (&pairs)[4]) {
  column += quartet_column<T>(lane_index(), 0);
  const std::uint16_t* own = token + column;
  if constexpr (T::has_halves) {
    spread_words(*reinterpret_cast<const uint2*>(own), pairs);
    spread_words(*reinterpret_cast<const uint2*>(own + 16), pairs + 2);
  } else {
    pairs[0] = pairs[1] = pairs[2] = pairs[3] = 0;
    if (T::factors > 0 || column < width) {
      spread_words(*reinterpret_cast<const uint4*>(own), pairs);
    }
  }
}

/// One group of one tile, as the tensor cores take it.
struct GroupOperand {
  std::uint32_t levels[2][4];  // For each half of the columns.
  float numbers[2][2];         // [number][side]
};

template <class T>
__device__ __forceinline__ GroupOperand decode_group(const Unit& unit, const SharedNumbers& shared,
                                                     int group) {
  GroupOperand operand{};
#pragma unroll
  for (int side = 0; side < 2; ++side) {
#pragma unroll
    for (int pair = 0; pair < 4; ++pair) {
      operand.levels[pair / 2][pair % 2 * 2 + side] = level_pair<T>(unit, group, side, pair);
    }
    if constexpr (T::is_quantized) {
      operand.numbers[0][side] = group_number<T>(unit, shared, group, side, 0);
      operand.numbers[1][side] = group_number<T>(unit, shared, group, side, 1);
    }
  }
  return operand;
}

__device__ __forceinline__ void add_scaled(float (&sums)[4], const float (&terms)[4],
                                           const float (&factors)[2]) {
#pragma unroll
  for (int i = 0; i < 4; ++i) sums[i] += terms[i] * factors[i / 2];
}

/// Scales and offsets are applied to a group's sums, in F32, so no weight is rounded.
template <class T>
__device__ __forceinline__ void multiply_group(const GroupOperand (&tiles)[2],
                                               const std::uint32_t (&inputs)[4],
                                               float (&sums)[2][4]) {
  float input_sums[4] = {};
  if constexpr (T::has_offset) {
    const std::uint32_t ones[4] = {bf16_ones, bf16_ones, bf16_ones, bf16_ones};
    mma_bf16(input_sums, ones, inputs[0], inputs[1]);
    mma_bf16(input_sums, ones, inputs[2], inputs[3]);
  }
#pragma unroll
  for (int tile = 0; tile < 2; ++tile) {
    const GroupOperand& operand = tiles[tile];
    if constexpr (T::format == WeightFormat::f16) {
      mma_f16(sums[tile], operand.levels[0], inputs[0], inputs[1]);
      mma_f16(sums[tile], operand.levels[1], inputs[2], inputs[3]);
    } else if constexpr (T::format == WeightFormat::bf16) {
      mma_bf16(sums[tile], operand.levels[0], inputs[0], inputs[1]);
      mma_bf16(sums[tile], operand.levels[1], inputs[2], inputs[3]);
    } else {
      float first[4] = {};
      float second[4] = {};
      mma_bf16(first, operand.levels[0], inputs[0], inputs[1]);
      mma_bf16(T::has_halves ? second : first, operand.levels[1], inputs[2], inputs[3]);
      add_scaled(sums[tile], first, operand.numbers[0]);
      if constexpr (T::has_halves) add_scaled(sums[tile], second, operand.numbers[1]);
      if constexpr (T::has_offset) add_scaled(sums[tile], input_sums, operand.numbers[1]);
    }
  }
}

/// What a lane loads at once.
template <int Units, int Octets>
struct StepData {
  Unit weights[Units][2];
  SharedNumbers shared[2];
  std::uint32_t inputs[2 * Units][Octets][4];
};

template <class T, int Units, int Octets>
__device__ __forceinline__ void load_step(const ProductArgs& args, const StripJob& job,
                                          const std::uint16_t* const (&tokens)[Octets], int first,
                                          StepData<Units, Octets>& step) {
#pragma unroll
  for (int i = 0; i < 2 * Units; ++i) {
    step.weights[i / 2][i % 2] = load_weights<T>(args, job, i % 2, first + i / 2);
  }
  if constexpr (T::factors > 0) {
#pragma unroll
    for (int tile = 0; tile < 2; ++tile) {
      step.shared[tile] = load_shared_numbers<T>(find_own_tile<T>(args, job, tile),
                                                 count_units(args.in.width), first, lane_index());
    }
  }
#pragma unroll
  for (int group = 0; group < 2 * Units; ++group) {
#pragma unroll
    for (int octet = 0; octet < Octets; ++octet) {
      load_inputs<T>(tokens[octet], args.in.width, first * unit_columns + group * 32,
                     step.inputs[group][octet]);
    }
  }
}

template <class T, int Octets>
__device__ __forceinline__ void multiply_strip(const ProductArgs& args, const StripJob& job,
                                               float (&sums)[Octets][2][4]) {
  constexpr int units = step_units<T, Octets>;
  const std::uint16_t* tokens[Octets];
#pragma unroll
  for (int octet = 0; octet < Octets; ++octet) {
    tokens[octet] = find_input<std::uint16_t>(args, job, octet * 8 + lane_index() / 4);
  }
#pragma unroll 1
  for (int first = job.split * units; first < count_units(args.in.width);
       first += args.splits * units) {
    StepData<units, Octets> step{};
    load_step<T>(args, job, tokens, first, step);
    // Without this, the assembler delays most of the loads to save registers, and the warp waits
    // for memory several times in a step.
    __syncwarp();
#pragma unroll
    for (int group = 0; group < 2 * units; ++group) {
      // The branches also keep the assembler from decoding so far ahead that registers spill.
      if (group % 2 == 0 && first + group / 2 >= count_units(args.in.width)) break;
      const Unit(&weights)[2] = step.weights[group / 2];
      const GroupOperand tiles[2] = {decode_group<T>(weights[0], step.shared[0], group % 2),
                                     decode_group<T>(weights[1], step.shared[1], group % 2)};
#pragma unroll
      for (int octet = 0; octet < Octets; ++octet) {
        multiply_group<T>(tiles, step.inputs[group][octet], sums[octet]);
      }
    }
  }
}

/// Tensor cores would round F32, so this adds on the ordinary ones, and ends in the same layout.
__device__ __forceinline__ void multiply_f32_strip(const ProductArgs& args, const StripJob& job,
                                                   float (&sums)[2][4]) {
  const float* tokens[8];
#pragma unroll
  for (int token = 0; token < 8; ++token) tokens[token] = find_input<float>(args, job, token);
  float own[8][4] = {};
#pragma unroll 1
  for (int column = job.split * f32_step_columns + lane_index() % 4 * 4; column < args.in.width;
       column += args.splits * f32_step_columns) {
    float4 weights[4];
#pragma unroll
    for (int row = 0; row < 4; ++row) {
      weights[row] = __ldg(
          reinterpret_cast<const float4*>(find_row<float>(args, job, row / 2, row % 2) + column));
    }
#pragma unroll
    for (int token = 0; token < 8; ++token) {
      const float4 x = __ldg(reinterpret_cast<const float4*>(tokens[token] + column));
#pragma unroll
      for (int row = 0; row < 4; ++row) {
        const float4 w = weights[row];
        own[token][row] = own[token][row] + w.x * x.x + w.y * x.y + w.z * x.z + w.w * x.w;
      }
    }
  }
#pragma unroll
  for (int token = 0; token < 8; ++token) {
    if (token >= job.count) break;
#pragma unroll
    for (int row = 0; row < 4; ++row) {
      float sum = own[token][row];
      sum += __shfl_xor_sync(all_lanes, sum, 1);
      sum += __shfl_xor_sync(all_lanes, sum, 2);
      if (token / 2 == lane_index() % 4) sums[row / 2][row % 2 * 2 + token % 2] = sum;
    }
  }
}

/// The warps of a strip share out its tokens, and each lane takes a row.
template <int Octets>
__device__ __forceinline__ void write_strip(const ProductArgs& args, const StripJob& job,
                                            const WarpSums<Octets>* splits) {
  const Epilogue& epilogue = args.epilogue;
  const int lane = lane_index();
  const int row = (lane < weight_tile_rows ? job.tops[0] : job.tops[1]) + lane % weight_tile_rows;
  const float bias = job.weights.bias != nullptr && row < args.rows ? job.weights.bias[row] : 0;
#pragma unroll 1
  for (int token = job.split; token < job.count; token += args.splits) {
    float sum = bias;
    for (int split = 0; split < args.splits; ++split)
      sum += splits[split].values[token][row_slot(token, lane)];
    float value = apply_curve(epilogue.curve, sum);
    if (epilogue.is_gated) value *= __shfl_down_sync(all_lanes, sum, weight_tile_rows);
    if (row >= (epilogue.is_gated ? args.rows / 2 : args.rows)) continue;
    const int place = job.first + token;
    const std::int64_t out_row = args.experts != nullptr ? args.work.choices[place] : place;
    put_one(args.out, epilogue.adds, out_row * args.out.width + args.first_output + row, value);
  }
}

template <int Octets>
constexpr int resident_threads = resident_warps<Octets> * warp_lanes;

template <WeightFormat Format, int Octets>
__global__ void __launch_bounds__(resident_threads<Octets>, 1) multiply_few(ProductArgs args) {
  const StripJob job = find_job<Octets>(args);
  if (job.count == 0 || job.weights.values == nullptr) return;
  float sums[Octets][2][4] = {};
  if (job.tops[0] < (args.epilogue.is_gated ? args.rows / 2 : args.rows)) {
    if constexpr (Format == WeightFormat::f32) {
      multiply_f32_strip(args, job, sums[0]);
    } else {
      multiply_strip<Tiles<Format>, Octets>(args, job, sums);
    }
  }
  WarpSums<Octets>* own = &shared_memory<WarpSums<Octets>>() + warp_index();
#pragma unroll
  for (int i = 0; i < Octets * 8; ++i) {
    const int token = i / 8 * 8 + lane_index() % 4 * 2 + i % 2;
    own->values[token][row_slot(token, i / 2 % 4 * 8 + lane_index() / 4)] =
        sums[i / 8][i / 4 % 2][i % 4];
  }
  __syncthreads();
  write_strip<Octets>(args, job, own - job.split);
}

template <class T, int Octets>
ProductKernel describe_product() {
  constexpr bool is_f32 = T::format == WeightFormat::f32;
  return {.warp = describe(multiply_few<T::format, Octets>, warp_lanes, sizeof(WarpSums<Octets>)),
          .resident_warps = resident_warps<Octets>,
          .tokens = Octets * 8,
          .step_columns = is_f32 ? f32_step_columns : step_units<T, Octets> * unit_columns};
}

}  // namespace

ProductKernel product_kernel(WeightFormat format, int tokens) {
  return with_format(format, [tokens]<class T>(T) {
    if constexpr (T::format != WeightFormat::f32) {
      if (tokens > 16) return describe_product<T, 4>();
      if (tokens > 8) return describe_product<T, 2>();
    }
    return describe_product<T, 1>();
  });
}

}  // namespace troupe::cuda
