# The examples of the first release, built with its headers: those stand before today's in the search.
tenon_test_program(complete-v1 v1/complete.c Tenon::runtime)
target_include_directories(complete-v1 BEFORE PRIVATE v1/include)

add_library(tenon-tutorial-v1 MODULE v1/tutorial.c)
target_include_directories(tenon-tutorial-v1 BEFORE PRIVATE v1/include)
target_link_libraries(tenon-tutorial-v1 PRIVATE Tenon::sdk m)
set_target_properties(tenon-tutorial-v1 PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

tenon_test(test_growth test_growth.c Tenon::runtime)
