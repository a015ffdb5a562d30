metrics_lib = static_library('metrics',
  'buckets.cpp', 'metrics.cpp', 'notes.cpp', 'process_usage.cpp', 'request_record.cpp',
  'timings.cpp',
  dependencies: [json_dep, dependency('prometheus-cpp-core')])
metrics_dep = declare_dependency(link_with: metrics_lib, dependencies: json_dep)
