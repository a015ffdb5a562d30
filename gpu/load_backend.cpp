#include "gpu/load_backend.hpp"

#include "gpu/cpu/cpu_backend.hpp"
#include "gpu/cpu/host.hpp"
#include "gpu/footprint.hpp"

namespace troupe {

std::unique_ptr<Backend> load_backend(const std::filesystem::path& path,
                                      const BackendOptions& options,
                                      const std::function<void()>& before_weights) {
  const ModelHeaders model = read_model_headers(path, options.rope_scaling);
  require_fit(model, options, cpu::free_memory_bytes());
  if (before_weights) before_weights();
  return std::make_unique<cpu::CpuBackend>(model.checkpoint, model.config, options);
}

}  // namespace troupe
