grammar_numbers_tests = files('number_set_test.cpp', 'random_sets_test.cpp')
