test('text', executable('text-tests', 'json_test.cpp',
    dependencies: [test_dep, json_dep], override_options: test_options),
  suite: 'unit')
