cli_sources = files('arguments.cpp', 'fetch_model.cpp', 'main.cpp', 'progress_bar.cpp', 'pull.cpp')
cli_dep = declare_dependency(
  compile_args: '-DTROUPE_VERSION="@0@"'.format(meson.project_version()),
  dependencies: [hub_dep, dependency('CLI11')])
