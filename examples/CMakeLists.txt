add_executable(complete complete.c)
target_link_libraries(complete PRIVATE Tenon::runtime)
set_target_properties(complete PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
