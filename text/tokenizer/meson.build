tokenizer_dep = declare_dependency()
