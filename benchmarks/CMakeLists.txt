add_library(idle-plugin MODULE idle_plugin.c)
target_link_libraries(idle-plugin PRIVATE Tenon::sdk)
foreach(name engine scheduling)
    add_executable(bench-${name} ${name}.c)
    target_compile_definitions(bench-${name} PRIVATE
        IDLE_PLUGIN="$<TARGET_FILE:idle-plugin>" EMPTY_FOLDER="${CMAKE_CURRENT_BINARY_DIR}")
    add_dependencies(bench-${name} idle-plugin)
endforeach()
target_link_libraries(bench-engine PRIVATE Tenon::runtime m)
target_link_libraries(bench-scheduling PRIVATE Tenon::core m)
set_target_properties(idle-plugin bench-engine bench-scheduling PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(bench-constrained constrained.c)
target_link_libraries(bench-constrained PRIVATE Tenon::runtime)
set_target_properties(bench-constrained PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
