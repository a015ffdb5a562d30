grammar_tool = executable('grammar-tool', 'chooser.cpp', 'main.cpp', 'walk.cpp',
  dependencies: grammar_check_dep, override_options: ['optimization=1'])

# Random walks for the sanitizers, which pytest meets only with --full.
configure_file(input: '../../tokenizer/small_tokenizer.json', output: 'tokenizer.json', copy: true)
test('grammar-walks', grammar_tool,
  args: ['walk', meson.current_build_dir(), files('schemas.jsonl'), '--walks', '10'],
  suite: ['unit', 'light'], timeout: 300)
