grammar_numbers_sources = files('decimal.cpp', 'members.cpp', 'number_set.cpp', 'spelling.cpp')
