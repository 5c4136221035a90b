tenon_test_program(list-types list_types.c Tenon::runtime)
