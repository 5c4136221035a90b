add_library(tenon-core SHARED
    builder.c calls.c device.c discover.c draft.c join.c load.c notes.c probe.c registry.c select.c shapes.c)
add_library(Tenon::core ALIAS tenon-core)
target_include_directories(tenon-core
    PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
    PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tenon-core PUBLIC tenon-abi PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(tenon-core PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

# The library looks for this program in tenon/ beside itself.
add_executable(tenon-probe calls.c load.c notes.c probe_main.c)
target_include_directories(tenon-probe PRIVATE include ${PROJECT_SOURCE_DIR})
target_link_libraries(tenon-probe PRIVATE tenon-abi ${CMAKE_DL_LIBS})
set_target_properties(tenon-probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/tenon)
add_dependencies(tenon-core tenon-probe)
