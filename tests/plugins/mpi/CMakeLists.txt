if(NOT TARGET tenon-mpi)
    return()
endif()
find_package(MPI QUIET COMPONENTS C)
pkg_check_modules(MPI_CRYPTO REQUIRED IMPORTED_TARGET libcrypto)

# The plugin as another release would be. Only the greeting is compiled again.
add_library(mpi-of-another-version MODULE
    $<FILTER:$<TARGET_OBJECTS:tenon-mpi>,EXCLUDE,greeting> other_version.c)
target_include_directories(mpi-of-another-version PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(mpi-of-another-version PRIVATE Tenon::sdk MPI::MPI_C PkgConfig::MPI_CRYPTO Threads::Threads)
add_dependencies(mpi-of-another-version tenon-mpi)
set_target_properties(mpi-of-another-version PROPERTIES
    OUTPUT_NAME tenon-mpi-other LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/plugins)
