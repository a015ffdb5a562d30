test('sampling', executable('sampling-tests', 'sampler_test.cpp',
    dependencies: [test_dep, sampling_dep, json_dep], override_options: test_options),
  suite: 'unit', timeout: 300)
