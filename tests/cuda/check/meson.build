if cuda_deps == {}
  subdir_done()
endif

executable('troupe-sm80', dependencies: [cli_dep, cuda_deps['sm80']])

alias_target('cuda-programs',
  executable('troupe-gpu', dependencies: [cli_dep, cuda_deps['all']], build_by_default: false))
