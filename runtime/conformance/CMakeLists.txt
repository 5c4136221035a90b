tenon_runtime_part(conformance data.c graphs.c inputs.c self_test.c trial.c)
target_link_libraries(tenon-conformance PUBLIC tenon-core)
