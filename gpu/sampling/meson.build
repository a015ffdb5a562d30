sampling_dep = declare_dependency()
