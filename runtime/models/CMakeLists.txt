tenon_runtime_part(models architecture.c blocks.c gpt2.c llama.c network.c rope.c settings.c step.c weights.c)
target_link_libraries(tenon-models PUBLIC tenon-formats tenon-core)
