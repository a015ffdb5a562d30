#include "gpu/cuda/multiplier.hpp"

#include <algorithm>
#include <stdexcept>

#include "gpu/cuda/kernels/conversions.hpp"
#include "gpu/cuda/packing.hpp"

namespace troupe::cuda {
namespace {

Precision precision_for(WeightFormat format) {
  if (format == WeightFormat::f32) return Precision::f32;
  return format == WeightFormat::f16 ? Precision::f16 : Precision::bf16;
}

int precision_bytes(Precision precision) {
  return precision == Precision::f32 ? 4 : 2;
}

bool is_on_16_bytes(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address) % 16 == 0;
}

/// Up to here the project's own kernel runs: it needs no second launch for a gate, a bias or a
/// split sum, and no expanded weights. Beyond, its warps would read the inputs too often.
int most_streamed_tokens(const Segments& matrix) {
  int most = 0;
  for (const Segment& segment : matrix.list) {
    const WeightFormat format = segment.format;
    most = std::max(most, is_tiled(format) ? 128 : format == WeightFormat::f32 ? 8 : 16);
  }
  return most;
}

/// How many warps share a strip. Where all warps can run at once, as many as that allows, for the
/// bytes in flight; otherwise a few, so that the last blocks end soon after the others.
int choose_splits(const ProductKernel& kernel, std::int64_t strips, int columns, int processors) {
  const int resident = kernel.resident_warps;
  const std::int64_t room = std::int64_t{processors} * resident / strips;
  int wanted = kernel.tokens > 8 ? 2 : 4;
  if (room >= 2) wanted = static_cast<int>(std::min<std::int64_t>(room, resident));
  while (resident % wanted != 0) --wanted;
  const int steps = divide_up(columns, kernel.step_columns);
  return divide_up(steps, divide_up(steps, wanted));
}

}  // namespace

Precision Segments::input_precision() const {
  const Precision first = precision_for(list.front().format);
  const bool is_shared = std::ranges::all_of(
      list, [&](const Segment& segment) { return precision_for(segment.format) == first; });
  return is_shared && columns % column_multiple == 0 ? first : Precision::f32;
}

bool Segments::has_gate_in_reach() const {
  return std::ranges::all_of(list, [&](const Segment& segment) {
    return segment.rows == rows && (!is_tiled(segment.format) || outputs() % weight_tile_rows == 0);
  });
}

Values token_range(Values values, int first, int count) {
  const std::int64_t offset =
      std::int64_t{first} * values.width * precision_bytes(values.precision);
  return {static_cast<std::byte*>(values.data) + offset, count, values.width, values.precision};
}

Multiplier::Multiplier(Context& context, const ProductBounds& bounds)
    : context_(context), bounds_(bounds), blas_(context) {}

int Multiplier::pass_tokens(const Segments& matrix) const {
  const std::int64_t bytes = matrix.is_gated ? bounds_.wide_sums : bounds_.plain_sums;
  return static_cast<int>(
      std::clamp<std::int64_t>(bytes / 4 / matrix.rows, 1, context_.limits.max_tokens));
}

/// Pieces are even, and whole tiles of cuBLASLt's where they are large.
int Multiplier::expanded_rows(const Segment& segment, int columns) const {
  const std::int64_t room = bounds_.expanded / 2 / padded_columns(columns);
  if (room >= segment.rows) return segment.rows;
  const int multiple = room >= 1024 ? 256 : weight_tile_rows;
  const int most = std::max(static_cast<int>(room) / multiple, 1) * multiple;
  return divide_up(segment.rows, divide_up(segment.rows, most) * multiple) * multiple;
}

void Multiplier::reserve(const Segments& matrix) {
  reserve_input(matrix, context_.limits.max_tokens);
  reserve_sums(std::int64_t{pass_tokens(matrix)} * matrix.rows);
  for (const Segment& segment : matrix.list) {
    if (!is_tiled(segment.format)) continue;
    expanded_.reserve(
        packed_bytes(WeightFormat::bf16, expanded_rows(segment, matrix.columns), matrix.columns));
  }
}

void Multiplier::reserve_input(const Segments& matrix, int tokens) {
  for (const Segment& segment : matrix.list) {
    input_.reserve(std::int64_t{tokens} * padded_columns(matrix.columns) *
                   precision_bytes(precision_for(segment.format)));
  }
}

void Multiplier::reserve_sums(std::int64_t floats) {
  sums_.reserve(floats * sizeof(float));
}

void Multiplier::multiply(const Segments& matrix, Epilogue epilogue, Values in, Values out) {
  const bool is_few = in.tokens <= most_streamed_tokens(matrix);
  if (is_few && (!matrix.is_gated || matrix.has_gate_in_reach())) {
    stream_weights(matrix, {}, epilogue, in, out);
    return;
  }
  if (!matrix.is_gated && epilogue.curve == Curve::none && out.precision == Precision::f32) {
    auto* sums = static_cast<float*>(out.data);
    multiply_dense(matrix, in, epilogue.adds, sums);
    if (matrix.bias != nullptr) finish(sums, matrix.bias, out.width, {}, out);
    return;
  }
  const int step = divide_up(in.tokens, divide_up(in.tokens, pass_tokens(matrix)));
  for (int first = 0; first < in.tokens; first += step) {
    const int count = std::min(step, in.tokens - first);
    if (is_few) {
      stream_weights(matrix, {}, {}, token_range(in, first, count), {sums(), count, matrix.rows});
    } else {
      multiply_dense(matrix, token_range(in, first, count), false, sums());
    }
    finish(sums(), is_few ? nullptr : matrix.bias, out.width, epilogue,
           token_range(out, first, count));
  }
}

void Multiplier::multiply_experts(const Segments& matrix, const ExpertPlan& plan, Curve curve,
                                  Values in, Values out) {
  const Epilogue epilogue{curve, matrix.is_gated};
  if (!matrix.is_gated || matrix.has_gate_in_reach()) {
    stream_weights(matrix, plan, epilogue, in, out);
    return;
  }
  stream_weights(matrix, plan, {}, in, {sums(), out.tokens, matrix.rows});
  finish(sums(), nullptr, out.width, epilogue, out);
}

/// The input as this format's kernels need it. `converted` remembers what the scratch holds.
Values Multiplier::readable(Values in, WeightFormat format, Values& converted) {
  const Precision precision = precision_for(format);
  const int width = padded_columns(in.width);
  if (in.precision == precision && in.width == width && is_on_16_bytes(in.data)) return in;
  if (in.precision != Precision::f32) {
    throw std::logic_error("a product's 16-bit input is misaligned, or of another precision");
  }
  if (converted.data == nullptr || converted.precision != precision) {
    converted = {input_.as<void>(), in.tokens, width, precision};
    finish(static_cast<const float*>(in.data), nullptr, in.width, {}, converted);
  }
  return converted;
}

void Multiplier::stream_weights(const Segments& matrix, const ExpertPlan& plan, Epilogue epilogue,
                                Values in, Values out) {
  Values converted;
  for (const Segment& segment : matrix.list) {
    launch_segment(segment.format, plan,
                   {.weights = segment.data,
                    .experts = segment.experts,
                    .work = plan.work,
                    .rows = segment.rows,
                    .in = readable(in, segment.format, converted),
                    .epilogue = epilogue,
                    .out = out,
                    .first_output = segment.first_row});
  }
}

void Multiplier::launch_segment(WeightFormat format, const ExpertPlan& plan, ProductArgs args) {
  const bool has_experts = args.experts != nullptr;
  const ProductKernel kernel =
      product_kernel(format, has_experts ? plan.task_tokens : args.in.tokens);
  const int tasks = has_experts ? plan.tasks : divide_up(args.in.tokens, kernel.tokens);
  const int strips = divide_up(args.rows, product_strip_rows);
  args.splits = choose_splits(kernel, std::int64_t{strips} * tasks, args.in.width,
                              context_.device.processors);
  // With many tokens, the strips of a block find each other's inputs in the first cache.
  const int wanted_warps = kernel.tokens > 8 ? kernel.resident_warps / 2 : 2;
  const int block_strips = std::clamp(wanted_warps / args.splits, 1, strips);
  const int warps = block_strips * args.splits;
  context_.stream.launch(
      Kernel<ProductArgs>{kernel.warp.entry, warps * warp_lanes, warps * kernel.warp.shared_bytes},
      {tasks, divide_up(strips, block_strips)}, args);
}

void Multiplier::multiply_dense(const Segments& matrix, Values in, bool adds, float* out) {
  Values converted;
  for (const Segment& segment : matrix.list) {
    const Values input = readable(in, segment.format, converted);
    float* own = out + segment.first_row;
    if (!is_tiled(segment.format)) {
      blas_.multiply({segment.data.values, segment.rows, input, own, matrix.rows, adds});
      continue;
    }
    const int step = expanded_rows(segment, matrix.columns);
    const int unit_threads = divide_up(input.width, unit_columns) * warp_lanes;
    for (int first = 0; first < segment.rows; first += step) {
      const int rows = std::min(step, segment.rows - first);
      const Values expanded{expanded_.as<void>(), rows, input.width, Precision::bf16};
      context_.stream.launch(
          expand_kernel(segment.format),
          {divide_up(rows, weight_tile_rows), divide_up(unit_threads, conversion_threads)},
          {segment.data.values + packed_bytes(segment.format, first, matrix.columns), expanded});
      blas_.multiply({expanded.data, rows, input, own + first, matrix.rows, adds});
    }
  }
}

void Multiplier::finish(const float* sums, const float* bias, int outputs, Epilogue epilogue,
                        Values out) {
  const bool is_aligned = outputs % 4 == 0 && is_on_16_bytes(sums) && is_on_16_bytes(out.data);
  context_.stream.launch(finish_kernel(),
                         {out.tokens, divide_up(out.width, 4 * conversion_threads)},
                         {sums, bias, outputs, is_aligned, epilogue, out});
}

}  // namespace troupe::cuda
