tenon_test_program(self_test_verdicts self_test_verdicts.c tenon-conformance)
tenon_test_program(reference_dump reference_dump.c tenon-conformance)

add_library(tenon-sloppy MODULE sloppy_plugin.c)
target_link_libraries(tenon-sloppy PRIVATE mock-reference)
target_link_options(tenon-sloppy PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(tenon-sloppy PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/plugins)
