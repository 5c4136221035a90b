tenon_test(test-experts test_experts.c tenon-placement)
tenon_test(test-lost-device test_lost_device.c Tenon::runtime)
foreach(test test-experts test-lost-device)
    target_compile_definitions(${test} PRIVATE
        MOCK_PLUGIN="${PROJECT_BINARY_DIR}/tests/plugins/libtenon-mock.so"
        EMPTY_FOLDER="${CMAKE_CURRENT_BINARY_DIR}")
    set_tests_properties(${test} PROPERTIES ENVIRONMENT TENON_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)
endforeach()
