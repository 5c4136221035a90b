# The reference plugin under another entry name, for its ops and its `supports`.
set(reference ${PROJECT_SOURCE_DIR}/plugins/reference)
add_library(mock-reference STATIC ${reference}/experts.c ${reference}/ops.c ${reference}/plugin.c
    ${reference}/recurrent.c)
target_compile_definitions(mock-reference PRIVATE tn_plugin_entry=tn__reference_entry)
target_include_directories(mock-reference INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(mock-reference PUBLIC Tenon::sdk m)

add_library(mock-common OBJECT execute.c memory.c objects.c program.c queue.c settings.c submit.c)
target_link_libraries(mock-common PUBLIC mock-reference Threads::Threads)

foreach(name Mock Decoy)
    string(TOLOWER ${name} family)
    string(TOUPPER TENON_${name} variable)
    add_library(tenon-${family} MODULE plugin.c)
    target_compile_definitions(tenon-${family} PRIVATE FAMILY="${family}" NAME="${name}" VARIABLE="${variable}")
    target_link_libraries(tenon-${family} PRIVATE mock-common)
    target_link_options(tenon-${family} PRIVATE LINKER:--exclude-libs,ALL)
    set_target_properties(tenon-${family} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/plugins)
endforeach()

tenon_test(test_mock test_mock.c Tenon::core m ${CMAKE_DL_LIBS})
target_compile_definitions(test_mock PRIVATE MOCK="$<TARGET_FILE:tenon-mock>")
add_dependencies(test_mock tenon-mock)
set_tests_properties(test_mock PROPERTIES LABELS threads)
