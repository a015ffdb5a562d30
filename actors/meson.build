actors_dep = declare_dependency(dependencies: [gpu_dep, text_dep, metrics_dep])
