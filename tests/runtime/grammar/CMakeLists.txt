tenon_test_program(grammar-driver driver.c tenon-sampling)

tenon_test_program(grammar-driver-failing driver.c tenon-sampling)
target_sources(grammar-driver-failing PRIVATE ../tokenizer/failing_allocator.c)
target_link_options(grammar-driver-failing PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc)
