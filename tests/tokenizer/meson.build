test('tokenizer', executable('tokenizer-tests',
    'detokenizer_test.cpp', 'load_test.cpp', 'stop_strings_test.cpp', 'tokenizer_test.cpp',
    'tokenizers.cpp',
    dependencies: [test_dep, tokenizer_dep], override_options: test_options),
  suite: 'unit', timeout: 300)
