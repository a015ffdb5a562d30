grammar_strings_sources = files('automaton.cpp', 'char_class.cpp', 'expression.cpp', 'formats.cpp',
  'length_table.cpp', 'operations.cpp', 'regex.cpp', 'regex_parser.cpp', 'simplify.cpp',
  'string_set.cpp', 'subsets.cpp', 'texts.cpp')
