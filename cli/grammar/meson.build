# Apart from the command, so that tests/grammar/tool links it with text/ alone.
grammar_check_lib = static_library('grammar-check',
  'cases.cpp', 'check.cpp', 'outcome.cpp', 'python_json.cpp',
  dependencies: [grammar_dep, tokenizer_dep, dependency('zlib')])
grammar_check_dep = declare_dependency(link_with: grammar_check_lib,
  dependencies: [grammar_dep, tokenizer_dep])
