test('output', executable('output-tests', 'parser_test.cpp', 'plan_test.cpp',
    dependencies: [test_dep, text_dep], override_options: test_options),
  suite: ['unit', 'light'], timeout: 300)
