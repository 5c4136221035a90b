tenon_test_program(model-probe model_probe.c tenon-formats)
tenon_test(test-model-files test_model_files.c tenon-formats)

# The linker routes the library's allocations through the test, which fails each in turn.
tenon_test_program(model-stress model_stress.c tenon-formats)
target_link_options(model-stress PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup,--wrap=strndup)
