tenon_runtime_part(sampling candidates.c sampler.c text_stream.c)
