# Compiler settings and output folders, shared by the whole tree and by a plugin that is built alone.
include_guard(GLOBAL)
include(${CMAKE_CURRENT_LIST_DIR}/TenonPlugin.cmake)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

option(TENON_WERROR "Treat warnings as errors" OFF)
set(TENON_SANITIZE "" CACHE STRING "Sanitizers to build with, as given to -fsanitize=")

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

add_compile_definitions(_GNU_SOURCE TN_VERSION="${Tenon_VERSION}")
# Results must not depend on where the compiler chooses to fuse a multiply and an add.
add_compile_options(-Wall -Wextra -Wshadow -Wvla -Wstrict-prototypes -ffp-contract=off -fno-math-errno)
if(TENON_WERROR)
    add_compile_options(-Werror)
endif()
if(TENON_SANITIZE)
    add_compile_options(-fsanitize=${TENON_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g)
    add_link_options(-fsanitize=${TENON_SANITIZE})
endif()
