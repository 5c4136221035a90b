add_executable(complete complete.c)
target_link_libraries(complete PRIVATE Tenon::runtime)
set_target_properties(complete PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# plugin/ is a project of its own. It is compiled here only for the warnings and the linters.
add_library(tutorial-plugin OBJECT plugin/tutorial.c)
target_link_libraries(tutorial-plugin PRIVATE Tenon::sdk)
