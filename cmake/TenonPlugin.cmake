include_guard(GLOBAL)
include(GNUInstallDirs)

# Files are mapped whole, and their numbers are used as they lie.
if(NOT CMAKE_SIZEOF_VOID_P EQUAL 8 OR CMAKE_C_BYTE_ORDER STREQUAL "BIG_ENDIAN")
    message(FATAL_ERROR "Tenon needs a 64-bit little-endian target, but this one has ${CMAKE_SIZEOF_VOID_P}-byte "
        "pointers and is ${CMAKE_C_BYTE_ORDER}; choose another compiler with CC")
endif()

# tenon_add_plugin(NAME SOURCE...) makes the target tenon-NAME, which builds tenon/libtenon-NAME.so. NAME is FAMILY or
# FAMILY-VARIANT. The plugin is installed as part of the component FAMILY.
function(tenon_add_plugin name)
    add_library(tenon-${name} MODULE ${ARGN})
    target_link_libraries(tenon-${name} PRIVATE Tenon::sdk m)
    set_target_properties(tenon-${name} PROPERTIES
        C_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib/tenon)
    # Whatever static libraries it links, a plugin exports one symbol.
    set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plugin.map)
    if(APPLE)
        target_link_options(tenon-${name} PRIVATE LINKER:-exported_symbol,_tn_plugin_entry)
    else()
        target_link_options(tenon-${name} PRIVATE "LINKER:--version-script=${exports}")
    endif()
    if(NOT TENON_SANITIZE AND NOT APPLE)
        target_link_options(tenon-${name} PRIVATE LINKER:--no-undefined)
    endif()
    # find_package(Tenon) gives the folder that the installed Tenon looks in.
    if(NOT TENON_PLUGIN_DIR)
        set(TENON_PLUGIN_DIR ${CMAKE_INSTALL_LIBDIR}/tenon)
    endif()
    string(REGEX REPLACE "-.*" "" family ${name})
    install(TARGETS tenon-${name} LIBRARY DESTINATION ${TENON_PLUGIN_DIR} COMPONENT ${family})
endfunction()
