# tests/cuda builds the same files for the host emulation.
cuda_sources = files(
  'device.cpp', 'memory.cpp', 'sampler.cpp', 'stream.cpp',
)

# Each is kernels/NAME.cu.
cuda_kernels = [
  'sampling',
]
