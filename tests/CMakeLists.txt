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
    set_tests_properties(${name} PROPERTIES ENVIRONMENT TENON_IGNORE_PLUGINS=cuda,rocm,opencl,vulkan)
endfunction()

file(GLOB_RECURSE folders CONFIGURE_DEPENDS */CMakeLists.txt)
list(REMOVE_ITEM folders ${CMAKE_CURRENT_LIST_FILE})
foreach(list_file ${folders})
    get_filename_component(folder ${list_file} DIRECTORY)
    add_subdirectory(${folder})
endforeach()
