tenon_test_program(context-driver driver.c Tenon::runtime PkgConfig::JANSSON)
target_sources(context-driver PRIVATE drive_engine.c drive_sequences.c)
tenon_test(test-engine-allocation test_allocation.c Tenon::runtime)
