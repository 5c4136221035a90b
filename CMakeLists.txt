cmake_minimum_required(VERSION 3.20)
project(Tenon VERSION 0.1.0 LANGUAGES C)

option(TENON_TESTS "Build the tests" OFF)
include(cmake/TenonBuild.cmake)

# It is not a setting: the core library looks in tenon/ beside itself.
set(TENON_PLUGIN_DIR ${CMAKE_INSTALL_LIBDIR}/tenon)

add_subdirectory(abi)
add_subdirectory(core)
add_subdirectory(scheduler)
add_subdirectory(plugins)
add_subdirectory(runtime)
add_subdirectory(tools)
add_subdirectory(examples)
include(cmake/TenonInstall.cmake)

if(TENON_TESTS)
    enable_testing()
    add_subdirectory(tests)
    add_subdirectory(benchmarks)
endif()
