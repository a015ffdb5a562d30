#include "gpu/load_backend.hpp"

#include "gpu/capacity.hpp"
#include "gpu/cpu/cpu_backend.hpp"

namespace troupe {

std::unique_ptr<Backend> load_backend(const std::filesystem::path& folder,
                                      const BackendOptions& options) {
  const ModelConfig config = read_config(folder / "config.json", options.rope_scaling);
  choose_max_positions(config, options);  // Refuse a bad length before the slow part.
  return std::make_unique<cpu::CpuBackend>(Checkpoint(folder), config, options);
}

}  // namespace troupe
