test('metrics', executable('metrics-tests', 'metrics_test.cpp',
    dependencies: [test_dep, metrics_dep], override_options: test_options),
  suite: ['unit', 'light'], timeout: 120)
