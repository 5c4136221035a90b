tenon_test(test-cpu-topology test_topology.c tenon-cpu-common)
tenon_test(test-cpu-pool test_pool.c tenon-cpu-common)
set_tests_properties(test-cpu-pool PROPERTIES LABELS threads)
# The linker routes the pool's requests for threads through the test, which refuses each in turn.
target_link_options(test-cpu-pool PRIVATE LINKER:--wrap=pthread_create)

tenon_test_program(cpu-same-bits same_bits.c tenon-conformance m)
tenon_test_program(cpu-check check.c tenon-conformance m)
