tokenizer_lib = static_library('tokenizer',
  'added_tokens.cpp', 'ascii_rule.cpp', 'bpe.cpp', 'bpe_model.cpp', 'detokenizer.cpp',
  'normalizer.cpp', 'piece_normalizer.cpp', 'post_processor.cpp', 'pre_tokenizer.cpp',
  'recipe.cpp', 'regex.cpp', 'spelling.cpp', 'stop_strings.cpp',
  'families.cpp', 'from_folder.cpp', 'from_gguf.cpp', 'from_json.cpp', 'pieces.cpp', 'sentencepiece.cpp',
  dependencies: [json_dep, dependency('libpcre2-8', version: '>=10.40'), dependency('libutf8proc')])
tokenizer_dep = declare_dependency(link_with: tokenizer_lib, dependencies: json_dep)
