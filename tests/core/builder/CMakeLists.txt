tenon_test(test_builder test_builder.c Tenon::core)
tenon_test(test_shapes test_shapes.c Tenon::core)
