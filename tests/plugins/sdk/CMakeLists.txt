tenon_test(test-sdk-scratch test_scratch.c tenon-sdk)
tenon_test(test-sdk-match test_match.c tenon-sdk)
tenon_test_program(sdk-convert convert.c tenon-sdk m)
