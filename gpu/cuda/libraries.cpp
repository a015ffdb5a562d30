// Libraries are opened at run time, so that one program also starts where they are missing.

#include <dlfcn.h>
#include <fmt/core.h>

#include "gpu/cuda/device.hpp"

namespace troupe::cuda {

void* open_library(const char* name) {
  if (void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL)) return library;
  // A toolkit is often installed without telling the loader.
  return dlopen(fmt::format("{}/{}", TROUPE_CUDA_LIBRARY_FOLDER, name).c_str(),
                RTLD_NOW | RTLD_LOCAL);
}

void* find_symbol(void* library, const char* name) {
  if (void* symbol = dlsym(library, name)) return symbol;
  throw Unusable(fmt::format("the installed CUDA libraries lack {}; update them", name));
}

}  // namespace troupe::cuda
