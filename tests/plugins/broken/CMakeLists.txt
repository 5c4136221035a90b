# Tests copy these from build/tests/broken/ into plugin folders of their own.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/broken)
set(reference ${PROJECT_SOURCE_DIR}/plugins/reference)

add_library(puppet-reference OBJECT ${reference}/experts.c ${reference}/ops.c ${reference}/plugin.c
    ${reference}/recurrent.c)
target_compile_definitions(puppet-reference PRIVATE tn_plugin_entry=reference_entry)
target_link_libraries(puppet-reference PUBLIC Tenon::sdk m)

add_library(foreign SHARED foreign.c)

add_library(puppet MODULE puppet.c)
target_link_libraries(puppet PRIVATE puppet-reference ${CMAKE_DL_LIBS})

# The same, but it needs driver/libforeign.so beside itself.
add_library(puppet-with-driver MODULE puppet.c)
target_link_libraries(puppet-with-driver PRIVATE puppet-reference foreign ${CMAKE_DL_LIBS})
target_link_options(puppet-with-driver PRIVATE LINKER:--no-as-needed)
set_target_properties(puppet-with-driver PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/driver")
