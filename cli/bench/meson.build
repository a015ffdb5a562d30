# Free of the engine, and tested without it.
bench_lib = static_library('bench',
  'figures.cpp', 'html_report.cpp', 'json_report.cpp', 'load.cpp', 'options.cpp', 'plots.cpp',
  'prompt_file.cpp', 'prompts.cpp', 'server_target.cpp', 'statistics.cpp', 'text_report.cpp',
  'wire.cpp', 'words.cpp',
  dependencies: client_dep)
bench_dep = declare_dependency(link_with: bench_lib, dependencies: client_dep)

bench_command_sources = files('engine_target.cpp', 'measure.cpp', 'progress.cpp')
