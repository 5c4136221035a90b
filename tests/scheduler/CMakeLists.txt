add_library(scheduler-rig STATIC random_graphs.c rig.c)
target_link_libraries(scheduler-rig PUBLIC Tenon::core Tenon::sdk PkgConfig::CMOCKA PkgConfig::JANSSON m)
target_compile_definitions(scheduler-rig PRIVATE
    MOCK="$<TARGET_FILE:tenon-mock>" DECOY="$<TARGET_FILE:tenon-decoy>" REFERENCE="$<TARGET_FILE:tenon-reference>")
add_dependencies(scheduler-rig tenon-mock tenon-decoy tenon-reference)

foreach(name allocation failures placement random_graphs transfers)
    tenon_test(test_plan_${name} test_${name}.c scheduler-rig)
    set_tests_properties(test_plan_${name} PROPERTIES LABELS threads)
endforeach()
