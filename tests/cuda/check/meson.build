# The programs that tools/pack_gpu_check.sh packs.
gpu_check_dep = declare_dependency(
  link_whole: static_library('gpu-check', 'main.cpp', 'rates.cpp', 'speed.cpp', 'synthetic.cpp',
    dependencies: gpu_dep),
  dependencies: [gpu_dep, gguf_writer_dep])

executable('gpu-check-emulated',
  configure_file(input: '../emulation/kernel.cpp.in', output: 'read.cpp',
    configuration: {'source': 'tests/cuda/check/read.cu'}),
  cpp_args: emulated_kernel_args, dependencies: [gpu_check_dep, emulated_cuda_dep])

if cuda_deps == {}
  subdir_done()
endif

executable('troupe-sm80', dependencies: [cli_dep, cuda_deps['sm80']])

read_object = custom_target('read.all', input: 'read.cu', output: ['read.all.o', 'read.all.ptxas'],
  depfile: 'read.all.d', command: [nvcc_command, cuda_targets['all']])[0]
alias_target('cuda-programs',
  executable('troupe-gpu', dependencies: [cli_dep, cuda_deps['all']], build_by_default: false),
  executable('cuda-tests-gpu',
    dependencies: [cuda_tests_dep, real_instruction_tests_dep, cuda_deps['all']],
    build_by_default: false),
  executable('gpu-check-gpu', read_object, dependencies: [gpu_check_dep, cuda_deps['all']],
    build_by_default: false))
