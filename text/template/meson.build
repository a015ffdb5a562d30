template_dep = declare_dependency()
