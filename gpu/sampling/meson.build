sampling_lib = static_library('sampling', 'blocks.cpp', 'sampler.cpp',
  dependencies: [common_dep, dependency('libhwy')])
sampling_dep = declare_dependency(link_with: sampling_lib, dependencies: common_dep)
