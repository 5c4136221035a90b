# What `cmake --install` puts where. Plugins install themselves, through tenon_add_plugin(). Every path that is
# written into a file is relative, so the prefix can be moved.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Tenon)

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set(origin $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)
set_property(TARGET tenon-command APPEND PROPERTY INSTALL_RPATH "${origin}/${bin_to_lib}")
set_property(TARGET tenon APPEND PROPERTY INSTALL_RPATH "${origin}")

set_target_properties(tenon-abi PROPERTIES EXPORT_NAME abi)
set_target_properties(tenon-sdk PROPERTIES EXPORT_NAME sdk)
set_target_properties(tenon-gpu PROPERTIES EXPORT_NAME gpu)
set_target_properties(tenon-core PROPERTIES EXPORT_NAME core)
set_target_properties(tenon PROPERTIES EXPORT_NAME runtime)

install(TARGETS tenon-command)
install(TARGETS tenon-abi tenon-sdk tenon-gpu tenon-core tenon EXPORT Tenon
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY abi/include/ core/include/ scheduler/include/ runtime/include/ plugins/sdk/include/
    plugins/gpu/include/ TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

install(EXPORT Tenon NAMESPACE Tenon:: FILE TenonTargets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(TenonConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES
    cmake/TenonBuild.cmake cmake/TenonConfig.cmake cmake/TenonPlugin.cmake cmake/plugin.map
    ${PROJECT_BINARY_DIR}/TenonConfigVersion.cmake
    DESTINATION ${package_folder})
install(DIRECTORY cmake/macos DESTINATION ${package_folder})
install(FILES plugins/gpu/TenonGpu.cmake DESTINATION ${package_folder}/gpu)
install(FILES plugins/gpu/include/tenon/gpu/arguments.h DESTINATION ${package_folder}/gpu/include/tenon/gpu)
install(DIRECTORY plugins/gpu/kernels plugins/gpu/shaders plugins/gpu/stream DESTINATION ${package_folder}/gpu)
