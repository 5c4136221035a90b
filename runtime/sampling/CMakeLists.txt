tenon_runtime_part(sampling candidates.c logprobs.c sampler.c text_stream.c)
