# What `cmake --install` puts where, in the components libraries, devel, tools and docs. Plugins install themselves,
# through tenon_add_plugin(), and so does tools/manual.
include(CMakePackageConfigHelpers)

option(TENON_RELOCATABLE "Write only relative paths; OFF suits a prefix that the loader searches, such as /usr" ON)
set(TENON_SYSTEMD_UNIT_DIR lib/systemd/system CACHE STRING "Where the systemd unit goes; nowhere if empty")
if("$CACHE{CMAKE_INSTALL_DOCDIR}" STREQUAL "")
    set(CMAKE_INSTALL_DOCDIR ${CMAKE_INSTALL_DATAROOTDIR}/doc/tenon)
endif()
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Tenon)

# Sets `result` to the way from one absolute folder to another.
function(tenon_way result from to)
    cmake_path(RELATIVE_PATH to BASE_DIRECTORY ${from} OUTPUT_VARIABLE way)
    string(REGEX REPLACE "/$" "" way ${way})
    set(${result} ${way} PARENT_SCOPE)
endfunction()

# tenon_pkg_config(LIBRARY DESCRIPTION REQUIRES [LINKER_FLAG])
function(tenon_pkg_config name description requires)
    set(pc_prefix ${CMAKE_INSTALL_PREFIX})
    if(TENON_RELOCATABLE)
        tenon_way(way ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
        set(pc_prefix "\${pcfiledir}/${way}")
    endif()
    tenon_way(pc_libdir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
    tenon_way(pc_includedir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
    configure_file(cmake/tenon.pc.in ${name}.pc @ONLY)
    install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT devel)
endfunction()

if(TENON_RELOCATABLE)
    tenon_way(bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
    set(origin $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)
    set_property(TARGET tenon-command APPEND PROPERTY INSTALL_RPATH "${origin}/${bin_to_lib}")
    set_property(TARGET tenon APPEND PROPERTY INSTALL_RPATH "${origin}")
    # CMake pads a path that it will rewrite with empty entries, which the loader takes for the current folder.
    # So one path serves both the build folder and the installation.
    if(NOT CMAKE_SKIP_INSTALL_RPATH)
        set_property(TARGET tenon-command APPEND PROPERTY INSTALL_RPATH "${origin}/../lib")
        set_target_properties(tenon-command tenon PROPERTIES
            BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
    endif()
endif()

set_target_properties(tenon-abi PROPERTIES EXPORT_NAME abi)
set_target_properties(tenon-sdk PROPERTIES EXPORT_NAME sdk)
set_target_properties(tenon-gpu PROPERTIES EXPORT_NAME gpu)
set_target_properties(tenon-core PROPERTIES EXPORT_NAME core)
set_target_properties(tenon PROPERTIES EXPORT_NAME runtime)

install(TARGETS tenon-abi tenon-sdk tenon-gpu tenon-core tenon EXPORT Tenon
    LIBRARY COMPONENT libraries NAMELINK_COMPONENT devel
    ARCHIVE COMPONENT devel
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS tenon-probe RUNTIME DESTINATION ${CMAKE_INSTALL_LIBDIR}/tenon COMPONENT libraries)
install(FILES LICENSE TYPE DOC COMPONENT libraries)

install(TARGETS tenon-command RUNTIME COMPONENT tools)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND TENON_SYSTEMD_UNIT_DIR)
    install(FILES packaging/tenon.service DESTINATION ${TENON_SYSTEMD_UNIT_DIR} COMPONENT tools)
endif()

install(FILES README.md TYPE DOC COMPONENT docs)
install(DIRECTORY docs TYPE DOC COMPONENT docs)
install(FILES examples/complete.c DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples COMPONENT docs)
install(FILES examples/plugin/CMakeLists.txt examples/plugin/tutorial.c
    DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples/plugin COMPONENT docs)

install(DIRECTORY abi/include/ core/include/ scheduler/include/ runtime/include/ plugins/sdk/include/
    plugins/gpu/include/ TYPE INCLUDE COMPONENT devel)
tenon_pkg_config(tenon "Runs language models" "tenon-core = ${PROJECT_VERSION}")
tenon_pkg_config(tenon-core "Finds Tenon's plugins, and schedules graphs on their devices" "")
tenon_pkg_config(tenon-sdk "The ABI and helpers for writing a Tenon plugin" "" -lm)

install(EXPORT Tenon NAMESPACE Tenon:: FILE TenonTargets.cmake DESTINATION ${package_folder} COMPONENT devel)
configure_file(cmake/TenonConfig.cmake.in package/TenonConfig.cmake @ONLY)
write_basic_package_version_file(package/TenonConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/TenonBuild.cmake cmake/TenonPlugin.cmake cmake/plugin.map
    ${PROJECT_BINARY_DIR}/package/TenonConfig.cmake ${PROJECT_BINARY_DIR}/package/TenonConfigVersion.cmake
    DESTINATION ${package_folder} COMPONENT devel)
install(DIRECTORY cmake/macos DESTINATION ${package_folder} COMPONENT devel)
install(FILES plugins/gpu/TenonGpu.cmake DESTINATION ${package_folder}/gpu COMPONENT devel)
install(FILES plugins/gpu/include/tenon/gpu/arguments.h
    DESTINATION ${package_folder}/gpu/include/tenon/gpu COMPONENT devel)
install(DIRECTORY plugins/gpu/kernels plugins/gpu/shaders plugins/gpu/stream
    DESTINATION ${package_folder}/gpu COMPONENT devel)
