#include <cstring>
#include <thread>

#include "tests/cuda/emulation/tests/support.hpp"

namespace troupe::testing {
namespace {

TEST_CASE("a launch beyond a limit is refused") {
  const Bench bench;
  CHECK(bench.append(1, {}, 1025) == cudaErrorInvalidConfiguration);
  CHECK(cudaGetLastError() == cudaErrorInvalidConfiguration);
  CHECK(cudaGetLastError() == cudaSuccess);
  for (const dim3 grid : {dim3(0), dim3(1u << 31), dim3(1, 65536), dim3(1, 1, 65536)}) {
    CHECK(bench.append(1, grid) == cudaErrorInvalidConfiguration);
  }
  const auto allow = [](int bytes) {
    return cudaFuncSetAttribute(digit_kernel().entry, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                bytes);
  };
  CHECK(bench.append(1, {}, {}, (48 << 10) + 1) == cudaErrorInvalidValue);
  CHECK(allow((99 << 10) + 1) == cudaErrorInvalidValue);
  CHECK(allow(99 << 10) == cudaSuccess);
  CHECK(bench.append(2, {}, {}, 99 << 10) == cudaSuccess);
  allow(48 << 10);
  struct Huge {
    char bytes[4097];
  } huge{};
  void* parameters[] = {&huge};
  CHECK(cudaLaunchKernel(cuda::kernel_address(+[](Huge) {}), {}, {}, parameters, 0, bench.handle) ==
        cudaErrorInvalidValue);
  CHECK(cudaLaunchKernel(&huge, {}, {}, parameters, 0, bench.handle) ==
        cudaErrorInvalidDeviceFunction);
  cudaDeviceSynchronize();
  CHECK(*bench.number == 2);
}

TEST_CASE("fresh memory is NaN, and runs out", "[protection]") {
  Bench bench;
  emulation::reset({.total_bytes = 1 << 30, .foreign_bytes = 1 << 29});
  const std::int64_t before = cuda::memory_state().free_bytes;
  const cuda::Memory large = cuda::allocate_device(400 << 20);
  CHECK(before <= 1 << 29);
  CHECK(cuda::memory_state().free_bytes == before - (400 << 20));
  CHECK_THROWS_AS(cuda::allocate_device(200 << 20), cuda::OutOfMemory);
  float last = 0;
  bench.stream.download(large.get() + (400 << 20) - 4, std::as_writable_bytes(std::span(&last, 1)));
  CHECK(std::isnan(last));
  CHECK(std::isnan(*reinterpret_cast<float*>(cuda::allocate_pinned(4).get())));
  CHECK(emulation::counts().allocations == 2);
  CHECK(emulation::counts().bytes_to_host == 4);
}

TEST_CASE("host and device keep to their own memory", "[protection]") {
  Bench bench;
  const cuda::Memory memory = cuda::allocate_device(16);
  int* cell = reinterpret_cast<int*>(memory.get());
  std::vector<int> host(8);
  const auto after = [&](const std::function<void()>& action) {
    return last_words([&] {
      action();
      bench.stream.wait();
    });
  };
  const auto copy = [&](void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
    return after([&] { cudaMemcpyAsync(to, from, bytes, kind, bench.handle); });
  };
  bench.stream.fill(cell, 0, 16);
  CHECK_THAT(after([&] { host[0] = *cell; }), says("host access to device memory"));
  CHECK_THAT(after([&] { bench.stream.launch(digit_kernel(), {}, {host.data(), 1}); }),
             says("pageable host memory"));
  CHECK_THAT(after([&] {
               bench.stream.launch(digit_kernel(), {}, {cell, 1});
               bench.stream.submit();
               cudaFree(cell);
             }),
             says("use after free"));
  CHECK_THAT(after([&] { cudaFree(bench.number); }), says("no live allocation"));
  CHECK_THAT(after([&] { cudaStreamSynchronize(nullptr); }), says("a handle is null"));
  CHECK_THAT(after([&] { cudaMemsetAsync(cell, 0, 17, bench.handle); }), says("out of bounds"));
  CHECK_THAT(copy(cell, host.data(), 17, cudaMemcpyHostToDevice), says("out of bounds"));
  CHECK_THAT(copy(cell, host.data(), 16, cudaMemcpyDeviceToHost), says("the kind of copy"));
  CHECK_THAT(copy(cell, cell + 1, 8, cudaMemcpyDeviceToDevice), says("overlap"));
  CHECK(copy(cell, cell + 2, 8, cudaMemcpyDeviceToDevice) == "survived");
}

TEST_CASE("work runs only as far as something waits for it") {
  const Bench bench;
  cuda::Event event;
  bench.append(1);
  event.record(bench.handle);
  bench.append(2);
  CHECK(*bench.number == 0);
  std::thread([&] { event.wait(); }).join();
  CHECK(*bench.number == 1);
  CHECK(emulation::counts().synchronisations == 0);
  cudaStreamSynchronize(bench.handle);
  CHECK(*bench.number == 12);
  CHECK(emulation::counts().synchronisations == 1);
  CHECK(emulation::counts().kernel_launches == 2);
}

TEST_CASE("events are not ready until their work has run") {
  const Bench bench;
  cudaEvent_t event = nullptr;
  float milliseconds = -1;
  cudaEventCreateWithFlags(&event, cudaEventDefault);
  CHECK(cudaEventElapsedTime(&milliseconds, event, event) == cudaErrorInvalidResourceHandle);
  bench.append(1);
  cudaEventRecord(event, bench.handle);
  CHECK(cudaEventElapsedTime(&milliseconds, event, event) == cudaErrorNotReady);
  CHECK(cudaEventQuery(event) == cudaErrorNotReady);
  while (cudaEventQuery(event) == cudaErrorNotReady) continue;
  CHECK(cudaEventElapsedTime(&milliseconds, event, event) == cudaSuccess);
  CHECK(milliseconds == 0);
  cudaEventDestroy(event);
}

TEST_CASE("a pinned source is read late, and a pageable one at the call") {
  Bench bench;
  const OnDevice cells(bench.stream, std::vector<int>(5));
  int pageable[] = {1, 2, 3};
  cudaMemcpyAsync(cells.data(), bench.number, 4, cudaMemcpyHostToDevice, bench.handle);
  cudaMemcpy2DAsync(cells.data() + 1, 12, pageable, 8, 4, 2, cudaMemcpyHostToDevice, bench.handle);
  *bench.number = pageable[0] = 9;
  CHECK(cells.read() == std::vector{9, 1, 0, 0, 3});
  cudaMemcpyAsync(bench.number, cells.data() + 4, 4, cudaMemcpyDeviceToHost, bench.handle);
  CHECK(*bench.number == 9);
  bench.stream.wait();
  CHECK(*bench.number == 3);
}

TEST_CASE("a graph replays the arguments of its capture") {
  const Bench bench;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t ready = nullptr;
  cudaStreamBeginCapture(bench.handle, cudaStreamCaptureModeThreadLocal);
  bench.append(1);
  bench.append(2);
  REQUIRE(cudaStreamEndCapture(bench.handle, &graph) == cudaSuccess);
  cudaGraphInstantiateWithFlags(&ready, graph, 0);
  cudaGraphDestroy(graph);
  cudaGraphLaunch(ready, bench.handle);
  cudaGraphLaunch(ready, bench.handle);
  cudaGraphExecDestroy(ready);
  cudaStreamSynchronize(bench.handle);
  CHECK(*bench.number == 1212);
  CHECK(emulation::counts().graph_launches == 2);
}

TEST_CASE("a call that is illegal during a capture spoils it") {
  const Bench bench;
  void* memory = nullptr;
  cudaEvent_t event = nullptr;
  cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
  const auto spoils = [&](const std::function<cudaError_t()>& call) {
    cudaStreamBeginCapture(bench.handle, cudaStreamCaptureModeThreadLocal);
    const cudaError_t error = call();
    CHECK(bench.append(1) == cudaErrorStreamCaptureInvalidated);
    cudaGraph_t graph = nullptr;
    CHECK(cudaStreamEndCapture(bench.handle, &graph) == cudaErrorStreamCaptureInvalidated);
    return error;
  };
  constexpr cudaError_t illegal = cudaErrorStreamCaptureUnsupported;
  CHECK(spoils([&] { return cudaMalloc(&memory, 4); }) == illegal);
  CHECK(spoils([&] { return cudaMallocHost(&memory, 4); }) == illegal);
  CHECK(spoils([&] { return cudaFreeHost(bench.number); }) == illegal);
  CHECK(spoils([&] { return cudaStreamSynchronize(bench.handle); }) == illegal);
  CHECK(spoils([&] { return cudaEventSynchronize(event); }) == illegal);
  CHECK(spoils(cudaDeviceSynchronize) == illegal);
  CHECK(spoils([&] {
          cudaEventRecord(event, bench.handle);
          return cudaEventQuery(event);
        }) == cudaErrorCapturedEvent);
  cudaEventDestroy(event);
  CHECK(bench.append(1) == cudaSuccess);
}

TEST_CASE("a fault shows at the next wait, and then in every call") {
  Bench bench;
  emulation::reset({.fault_at_launch = 2});
  for (const int digit : {1, 2, 3}) CHECK(bench.append(digit) == cudaSuccess);
  CHECK_THROWS_WITH(bench.stream.wait(), says("cudaErrorIllegalAddress"));
  CHECK(*bench.number == 1);
  CHECK(bench.append(4) == cudaErrorIllegalAddress);
  CHECK_THROWS_WITH(cuda::allocate_device(4), says("cudaErrorIllegalAddress"));
}

TEST_CASE("results can be corrupted") {
  Bench bench;
  emulation::reset({.corrupts_results = true});
  CHECK(OnDevice(bench.stream, std::vector{1.0f, 3.0f}).read() == std::vector{1.5f, 2.0f});
}

TEST_CASE("each kind of missing device has its own message") {
  const auto open = [](const emulation::Settings& chosen) {
    const emulation::ScopedSettings settings(chosen);
    return cuda::open_device();
  };
  CHECK_THROWS_WITH(open({.driver_version = 0}), says("no NVIDIA driver"));
  CHECK_THROWS_WITH(open({.driver_version = 11080}), says("CUDA 11.8"));
  CHECK_THROWS_WITH(open({.has_gpu = false}), says("shows no GPU"));
  CHECK_THROWS_WITH(open({.architecture = 75}), says("sm_75"));
  CHECK(open({.processors = 132}).processors == 132);
}

}  // namespace
}  // namespace troupe::testing
