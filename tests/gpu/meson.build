executable('gpu-benchmark', 'benchmark.cpp', dependencies: gpu_dep)
executable('gpu-perplexity', 'perplexity.cpp', dependencies: gpu_dep)
check_kernels = executable('gpu-check-kernels', 'check_kernels.cpp', dependencies: gpu_dep,
  override_options: ['optimization=1'])
test('gpu-kernels', check_kernels, suite: 'unit', timeout: 120)

gpu_tests = executable('gpu-tests', 'support.cpp', 'tiny_model.cpp', 'backend_test.cpp',
  'footprint_test.cpp', 'formats_test.cpp',
  'host_test.cpp', 'instruction_sets_test.cpp',
  'loading_test.cpp', 'operations_test.cpp', 'transformers_test.cpp',
  'tiny_gguf.cpp', 'config_test.cpp', 'layer_operations_test.cpp',
  dependencies: [test_dep, gpu_dep], override_options: test_options)
test('gpu', gpu_tests, args: '~[real]~[.]', suite: 'unit', timeout: 300)
test('gpu-real-weights', gpu_tests, args: '[real]', suite: ['unit', 'heavy'], timeout: 600)
