test('template', executable('template-tests',
    'origin_test.cpp', 'prompt_format_test.cpp', 'recorded_test.cpp', 'refusal_test.cpp', 'tools_test.cpp',
    dependencies: [test_dep, template_dep], override_options: test_options),
  suite: 'unit', timeout: 600)

# test_real_templates.py runs this beside transformers.
executable('render-prompts', 'render_prompts.cpp',
  dependencies: template_dep, override_options: test_options)
