executable('render-prompts', 'render_prompts.cpp',
  dependencies: template_dep, override_options: test_options)
