grammar_gbnf_sources = files('gbnf.cpp', 'parser.cpp', 'scanner.cpp', 'simplify.cpp')
