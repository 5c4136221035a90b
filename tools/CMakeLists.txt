pkg_check_modules(EDIT REQUIRED IMPORTED_TARGET libedit)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(tenon-command ${sources})
set_target_properties(tenon-command PROPERTIES OUTPUT_NAME tenon)
target_link_libraries(tenon-command PRIVATE Tenon::runtime PkgConfig::JANSSON PkgConfig::EDIT Threads::Threads m)
add_subdirectory(serve)
add_subdirectory(manual)
