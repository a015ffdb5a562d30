# tests/cuda builds the same files for the host emulation.
cuda_sources = files(
  'attention.cpp', 'attention_plan.cpp',
  'device.cpp', 'memory.cpp', 'sampler.cpp', 'stream.cpp',
)

# Each is kernels/NAME.cu.
cuda_kernels = [
  'attention', 'kv_store',
  'sampling',
]
