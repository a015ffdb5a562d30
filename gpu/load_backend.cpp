#include "gpu/load_backend.hpp"

#include "gpu/capacity.hpp"
#include "gpu/cpu/cpu_backend.hpp"
#include "gpu/model/headers.hpp"

namespace troupe {

std::unique_ptr<Backend> load_backend(const std::filesystem::path& path,
                                      const BackendOptions& options) {
  const ModelHeaders model = read_model_headers(path, options.rope_scaling);
  choose_max_positions(model.config, options);  // Refuse a bad length before the slow part.
  return std::make_unique<cpu::CpuBackend>(model.checkpoint, model.config, options);
}

}  // namespace troupe
