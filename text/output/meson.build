output_lib = static_library('output', 'reply_parser.cpp', 'reply_plan.cpp', dependencies: json_dep)
output_dep = declare_dependency(link_with: output_lib, dependencies: json_dep)
