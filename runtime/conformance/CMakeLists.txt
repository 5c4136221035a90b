tenon_runtime_part(conformance
    catalog.c chains.c data.c device_rules.c graph_rules.c graphs.c inputs.c rig.c self_test.c speed.c
    suite.c target.c trial.c variant.c)
target_link_libraries(tenon-conformance PUBLIC tenon-core ${CMAKE_DL_LIBS})
