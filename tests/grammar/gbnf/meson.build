grammar_gbnf_tests = files('gbnf_test.cpp', 'random_grammars_test.cpp')
