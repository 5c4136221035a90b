tenon_test_program(dump-logits dump_logits.c Tenon::runtime)
tenon_test(test-context test_context.c Tenon::runtime)
