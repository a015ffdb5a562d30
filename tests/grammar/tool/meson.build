grammar_tool = executable('grammar-tool', 'chooser.cpp', 'main.cpp', 'walk.cpp',
  dependencies: grammar_check_dep, override_options: ['optimization=1'])
