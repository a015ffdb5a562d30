subdir('strings')
subdir('numbers')
subdir('gbnf')
subdir('tool')

test('grammar', executable('grammar-tests',
    'matcher_test.cpp', grammar_strings_tests, grammar_numbers_tests, grammar_gbnf_tests,
    dependencies: [test_dep, grammar_dep, dependency('libpcre2-8')], override_options: test_options),
  suite: ['unit', 'light'], timeout: 600)
