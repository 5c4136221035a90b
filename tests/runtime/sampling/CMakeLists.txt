tenon_test(test-sampler test_sampler.c tenon-sampling)
tenon_test_program(sampler-draw draw.c tenon-sampling)
tenon_test_program(text-stream-feed feed.c tenon-sampling)
