if(NOT TENON_METAL OR NOT TENON_GLSLC OR NOT TENON_SPIRV_CROSS OR
        NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$")
    return()
endif()

add_library(metal-double SHARED ../gpu/double.c commands.c devices.c libraries.c objects.c)
target_include_directories(metal-double PUBLIC . PRIVATE ${PROJECT_SOURCE_DIR}/plugins/metal)
target_link_libraries(metal-double PRIVATE Tenon::abi Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(metal-double PRIVATE LINKER:-Bsymbolic)
set_target_properties(metal-double PROPERTIES C_VISIBILITY_PRESET default)

# The driver as it is on macOS, but linked to the double, and kept out of the plugins' folder.
add_library(tenon-metal MODULE)
tenon_add_metal_driver(tenon-metal)
target_compile_definitions(tenon-metal PRIVATE CLOCK_UPTIME_RAW=CLOCK_MONOTONIC)
target_link_libraries(tenon-metal PRIVATE metal-double)
set_target_properties(metal-double tenon-metal PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/doubles)

set(driver ${PROJECT_SOURCE_DIR}/plugins/metal)
tenon_test(test-metal-copies test_copies.c metal-double Tenon::gpu)
target_sources(test-metal-copies PRIVATE ${driver}/apple.c ${driver}/memory.c ${driver}/queue.c)
target_include_directories(test-metal-copies PRIVATE ${driver})
target_compile_definitions(test-metal-copies PRIVATE CLOCK_UPTIME_RAW=CLOCK_MONOTONIC)
