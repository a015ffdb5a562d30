#include "gpu/cuda/device.hpp"
#include "gpu/cuda/load.hpp"

namespace troupe::cuda {

std::unique_ptr<Backend> load_backend(const ModelHeaders& /*model*/,
                                      const BackendOptions& /*options*/,
                                      const std::function<void()>& /*before_weights*/) {
  throw Unusable("this build has no CUDA back end; ./run adds it where it finds a GPU and nvcc");
}

}  // namespace troupe::cuda
