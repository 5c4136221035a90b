tenon_test_program(tokenizer-driver driver.c tenon-tokenizer)

tenon_test_program(tokenizer-driver-failing driver.c tenon-tokenizer)
target_sources(tokenizer-driver-failing PRIVATE failing_allocator.c)
target_link_options(tokenizer-driver-failing PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc)
