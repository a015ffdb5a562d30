test('tokenizer', executable('tokenizer-tests',
    'detokenizer_test.cpp', 'files_test.cpp', 'load_test.cpp', 'spaces_test.cpp',
    'stop_strings_test.cpp', 'tokenizer_test.cpp', 'tokenizers.cpp',
    dependencies: [test_dep, tokenizer_dep], override_options: test_options),
  suite: 'unit', timeout: 300)

# test_real_vocabularies.py and tests/benchmarks/encoding.py run this.
executable('encode-texts', 'encode_texts.cpp',
  dependencies: tokenizer_dep, override_options: test_options)
