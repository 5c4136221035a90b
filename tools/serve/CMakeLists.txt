pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET libmicrohttpd)

file(GLOB sources CONFIGURE_DEPENDS *.c)
target_sources(tenon-command PRIVATE ${sources})
target_link_libraries(tenon-command PRIVATE PkgConfig::MICROHTTPD)
set_source_files_properties(page.c TARGET_DIRECTORY tenon-command PROPERTIES
    COMPILE_DEFINITIONS "PAGE_PATH=\"${CMAKE_CURRENT_SOURCE_DIR}/page.html\""
    OBJECT_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/page.html)
