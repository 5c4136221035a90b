tenon_runtime_part(sampling candidates.c logprobs.c sampler.c text_stream.c whole.c)
target_link_libraries(tenon-sampling PUBLIC tenon-grammar)
