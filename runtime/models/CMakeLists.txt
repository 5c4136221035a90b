tenon_runtime_part(models architecture.c blocks.c names.c network.c ops.c pooling.c rope.c scans.c settings.c
    step.c traits.c watch.c weights.c
    families/bert.c families/gemma.c families/gpt2.c families/granite_hybrid.c families/lfm2.c families/llama.c
    families/mamba.c families/qwen3_moe.c)
target_link_libraries(tenon-models PUBLIC tenon-formats tenon-core)
