template_lib = static_library('template',
  'access.cpp', 'builtins.cpp', 'characters.cpp', 'chat_template.cpp', 'evaluate.cpp',
  'execute.cpp', 'expression_parser.cpp', 'filters.cpp', 'format.cpp', 'globals.cpp', 'lexer.cpp',
  'limits.cpp', 'list_filters.cpp', 'methods.cpp', 'operators.cpp', 'parser.cpp', 'print.cpp',
  'prompt_format.cpp', 'strings.cpp', 'tests.cpp', 'text.cpp', 'tool_prompt.cpp', 'traits.cpp',
  'value.cpp', 'variables.cpp',
  dependencies: [json_dep, dependency('libutf8proc')])
template_dep = declare_dependency(link_with: template_lib, dependencies: json_dep)
