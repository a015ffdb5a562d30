subdir('strings')
subdir('numbers')
subdir('gbnf')

grammar_needs = [json_dep, dependency('libutf8proc')]
grammar_lib = static_library('grammar',
  'compile.cpp', 'constraint.cpp', 'grammar.cpp',
  'schema/array_rule.cpp', 'schema/assertions.cpp', 'schema/conditions.cpp', 'schema/document.cpp',
  'schema/json_schema.cpp', 'schema/keywords.cpp', 'schema/members.cpp', 'schema/normalizer.cpp',
  'schema/object_rule.cpp', 'schema/plan.cpp', 'schema/punctuation.cpp', 'schema/shapes.cpp',
  'schema/subtract.cpp', 'schema/uri.cpp', grammar_gbnf_sources,
  dependencies: grammar_needs)
terminals_lib = static_library('grammar-terminals',
  grammar_strings_sources, grammar_numbers_sources,
  dependencies: grammar_needs, override_options: ['unity_size=16'])
masks_lib = static_library('grammar-masks',
  'matcher.cpp', 'masks/cursor.cpp', 'masks/forcing.cpp', 'masks/lazy_subsets.cpp', 'masks/lexer.cpp',
  'masks/mask.cpp', 'masks/parser.cpp', 'masks/reach.cpp', 'masks/repeats.cpp',
  'masks/text_lexer.cpp', 'masks/vocabulary.cpp',
  dependencies: grammar_needs,
  cpp_args: '-ftree-vectorize')  # At -O2, g++ 12 leaves the loops over masks scalar.
grammar_dep = declare_dependency(link_with: [masks_lib, grammar_lib, terminals_lib],
  dependencies: tokenizer_dep)
