tenon_test_program(quantize-rows quantize_rows.c tenon-quantize)
