subdir('sampling')

gpu_dep = declare_dependency(dependencies: [json_dep, sampling_dep])
