subdir('hub')

net_dep = declare_dependency(dependencies: actors_dep)
