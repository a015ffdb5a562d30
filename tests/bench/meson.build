test('bench', executable('bench-tests', 'inputs_test.cpp', 'statistics_test.cpp', 'streams_test.cpp',
    dependencies: [test_dep, bench_dep], override_options: test_options),
  suite: 'unit', timeout: 300)
