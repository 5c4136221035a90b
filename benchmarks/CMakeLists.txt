add_library(idle-plugin MODULE idle_plugin.c)
target_link_libraries(idle-plugin PRIVATE Tenon::sdk)
add_executable(bench-scheduling scheduling.c)
target_link_libraries(bench-scheduling PRIVATE Tenon::core m)
target_compile_definitions(bench-scheduling PRIVATE IDLE_PLUGIN="$<TARGET_FILE:idle-plugin>")
add_dependencies(bench-scheduling idle-plugin)
set_target_properties(idle-plugin bench-scheduling PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
