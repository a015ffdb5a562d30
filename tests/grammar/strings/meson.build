grammar_strings_tests = files('automaton_test.cpp', 'formats_test.cpp', 'regex_test.cpp',
  'string_set_test.cpp')
