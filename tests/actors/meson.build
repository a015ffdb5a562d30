test('simulation', executable('simulation', 'simulation/fake_device.cpp', 'simulation/main.cpp',
    dependencies: engine_logic_dep),
  suite: ['unit', 'light'], timeout: 120)

test('scheduler', executable('scheduler-tests',
    'grammar_desk_test.cpp', 'model_test.cpp', 'scheduler_test.cpp',
    dependencies: [test_dep, engine_logic_dep], override_options: test_options),
  suite: ['unit', 'light'], timeout: 120)

test('engine', executable('engine-tests',
    'client.cpp', 'constraint_test.cpp', 'engine_test.cpp', 'invariance_test.cpp',
    'timings_test.cpp', 'toy_model.cpp',
    dependencies: [test_dep, actors_dep], override_options: test_options),
  suite: 'unit', timeout: 300, is_parallel: false)
