tokenizer_lib = static_library('tokenizer',
  'added_tokens.cpp', 'bpe.cpp', 'byte_level_model.cpp', 'detokenizer.cpp', 'normalizer.cpp',
  'post_processor.cpp', 'pre_tokenizer.cpp', 'regex.cpp', 'stop_strings.cpp', 'tokenizer.cpp',
  dependencies: [json_dep, dependency('libpcre2-8', version: '>=10.40'), dependency('libutf8proc')])
tokenizer_dep = declare_dependency(link_with: tokenizer_lib, dependencies: json_dep)
