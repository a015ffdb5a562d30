#include "tests/cuda/emulation/tests/support.hpp"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

namespace troupe::testing {

std::string last_words(const std::function<void()>& action) {
  int ends[2];
  REQUIRE(pipe(ends) == 0);
  std::fflush(nullptr);
  const pid_t child = fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    // Or Catch2 would report the child's death as this test's.
    std::signal(SIGABRT, SIG_DFL);
    dup2(ends[1], STDERR_FILENO);
    [&]() noexcept { action(); }();
    _exit(0);
  }
  close(ends[1]);
  std::string words;
  char buffer[4096];
  for (ssize_t size; (size = read(ends[0], buffer, sizeof buffer)) > 0;) words.append(buffer, size);
  close(ends[0]);
  int status = 0;
  waitpid(child, &status, 0);
  return status == 0 ? "survived" : words;
}

std::vector<int> run_probe(ProbeKernel kernel, int threads, int blocks) {
  cuda::Stream stream(16);
  const OnDevice cells(stream, std::vector<int>(probe_cells));
  stream.launch(cuda::describe(kernel, threads, probe_shared_bytes), {blocks}, {cells.data(), 1});
  return cells.read();
}

cuda::Kernel<ProbeArgs> digit_kernel() {
  return cuda::describe(+[](ProbeArgs args) { *args.data = *args.data * 10 + args.value; }, 1);
}

}  // namespace troupe::testing
