tenon_test_program(chat-driver driver.c tenon-chat tenon-sampling)

tenon_test_program(chat-driver-failing driver.c tenon-chat tenon-sampling)
target_sources(chat-driver-failing PRIVATE ../tokenizer/failing_allocator.c)
target_link_options(chat-driver-failing PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc)
