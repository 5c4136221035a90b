# A project of its own, which test_emulated.py builds with a cross compiler: the CPU plugins, and just enough of Tenon
# to check them. It needs no library for the target but libc.
if(NOT CMAKE_CURRENT_SOURCE_DIR STREQUAL CMAKE_SOURCE_DIR)
    return()
endif()
cmake_minimum_required(VERSION 3.20)
project(Tenon VERSION 0.0.0 LANGUAGES C)
get_filename_component(PROJECT_SOURCE_DIR ../../../.. ABSOLUTE)
include(${PROJECT_SOURCE_DIR}/cmake/TenonBuild.cmake)

# The headers of the host's hwloc serve any 64-bit target. They are copied, as those beside them would not.
find_path(hwloc_folder hwloc.h REQUIRED)
file(GLOB hwloc_headers ${hwloc_folder}/hwloc.h ${hwloc_folder}/hwloc ${hwloc_folder}/*/hwloc)
file(COPY ${hwloc_headers} DESTINATION include)
add_library(PkgConfig::HWLOC INTERFACE IMPORTED GLOBAL)
target_include_directories(PkgConfig::HWLOC INTERFACE ${CMAKE_BINARY_DIR}/include)

function(tenon_runtime_part name)
    add_library(tenon-${name} STATIC ${ARGN})
    target_include_directories(tenon-${name} PUBLIC ${PROJECT_SOURCE_DIR}/runtime ${PROJECT_SOURCE_DIR}/runtime/include)
    target_link_libraries(tenon-${name} PUBLIC tenon-abi m)
endfunction()

foreach(part abi core scheduler plugins/sdk plugins/reference plugins/cpu runtime/conformance)
    add_subdirectory(${PROJECT_SOURCE_DIR}/${part} ${part} EXCLUDE_FROM_ALL)
endforeach()
set_source_files_properties(${PROJECT_SOURCE_DIR}/plugins/cpu/topology.c
    TARGET_DIRECTORY tenon-cpu-common PROPERTIES HEADER_FILE_ONLY ON)
target_sources(tenon-cpu-common PRIVATE one_core.c)

add_executable(cpu-check ../check.c)
add_executable(cpu-same-bits ../same_bits.c)
target_link_libraries(cpu-check tenon-conformance)
target_link_libraries(cpu-same-bits tenon-conformance)
add_dependencies(cpu-check tenon-reference tenon-cpu-neon tenon-cpu-dotprod tenon-cpu-i8mm)
