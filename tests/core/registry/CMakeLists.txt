tenon_test_program(registry-driver driver.c Tenon::core)
