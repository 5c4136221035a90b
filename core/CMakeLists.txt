add_library(tenon-core SHARED builder.c calls.c device.c discover.c draft.c load.c notes.c registry.c shapes.c)
add_library(Tenon::core ALIAS tenon-core)
target_include_directories(tenon-core
    PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
    PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tenon-core PUBLIC tenon-abi PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(tenon-core PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
