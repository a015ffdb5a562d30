gguf_writer_dep = declare_dependency(dependencies: json_dep,
  link_with: static_library('gguf-writer', 'writers.cpp', dependencies: json_dep,
    override_options: test_options))

test('files', executable('files-tests', 'damage_test.cpp', 'gguf_test.cpp', 'pytorch_test.cpp',
    dependencies: [test_dep, gpu_dep, gguf_writer_dep], override_options: test_options),
  suite: ['unit', 'light'], timeout: 120)
