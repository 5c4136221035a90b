if(NOT TARGET tenon-mpi)
    return()
endif()
find_package(MPI QUIET COMPONENTS C)
pkg_check_modules(MPI_CRYPTO REQUIRED IMPORTED_TARGET libcrypto)

# The plugin as libtenon-mpi-VARIANT.so, with `source` in place of one of its files. The rest is not compiled again.
function(add_changed_mpi variant replaced source)
    set(name tenon-mpi-${variant})
    add_library(${name} MODULE $<FILTER:$<TARGET_OBJECTS:tenon-mpi>,EXCLUDE,/${replaced}.o$> ${source})
    target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
    target_link_libraries(${name} PRIVATE Tenon::sdk MPI::MPI_C PkgConfig::MPI_CRYPTO Threads::Threads)
    add_dependencies(${name} tenon-mpi)
    set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/plugins)
endfunction()

add_changed_mpi(other greeting.c other_version.c)
add_changed_mpi(slow copies.c slow_disk.c)
