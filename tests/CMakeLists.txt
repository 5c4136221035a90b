pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# tenon_test_program(NAME SOURCE LIBRARY...): build/tests/bin/NAME, for the Python tests to drive.
function(tenon_test_program name source)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE ${ARGN})
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
endfunction()

# tenon_test(NAME SOURCE LIBRARY...): a cmocka program that ctest runs.
function(tenon_test name source)
    tenon_test_program(${name} ${source} PkgConfig::CMOCKA ${ARGN})
    add_test(NAME ${name} COMMAND ${name})
endfunction()

foreach(folder runtime/formats runtime/tokenizer runtime/sampling runtime/hub)
    add_subdirectory(${folder})
endforeach()
