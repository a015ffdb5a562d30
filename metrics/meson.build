metrics_dep = declare_dependency()
