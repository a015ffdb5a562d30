client_lib = static_library('client',
  'address.cpp', 'channel.cpp', 'sse_reader.cpp', 'websocket.cpp',
  cpp_args: '-DTROUPE_VERSION="@0@"'.format(meson.project_version()),
  dependencies: [json_dep, dependency('libcurl'), dependency('boost', version: '>=1.81')])
client_dep = declare_dependency(link_with: client_lib, dependencies: json_dep)
