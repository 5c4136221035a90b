include_guard(GLOBAL)
include(GNUInstallDirs)

# tenon_add_plugin(NAME SOURCE...) makes the target tenon-NAME, which builds and installs tenon/libtenon-NAME.so.
function(tenon_add_plugin name)
    add_library(tenon-${name} MODULE ${ARGN})
    target_link_libraries(tenon-${name} PRIVATE Tenon::sdk m)
    set_target_properties(tenon-${name} PROPERTIES
        C_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib/tenon)
    if(NOT TENON_SANITIZE)
        target_link_options(tenon-${name} PRIVATE LINKER:--no-undefined)
    endif()
    install(TARGETS tenon-${name} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/tenon COMPONENT ${name})
endfunction()
