tenon_runtime_part(models adapter_files.c adapter_graph.c
    architecture.c blocks.c experts.c names.c network.c ops.c pooling.c rope.c scans.c
    settings.c step.c traits.c unused.c watch.c weights.c
    families/bert.c families/deepseek2.c families/gemma.c families/gemma4.c families/glm4.c families/gpt2.c
    families/gpt_neox.c families/gpt_oss.c families/granite.c families/lfm2.c families/llama.c families/mamba.c
    families/mistral3.c families/nemotron.c families/phi2.c families/phi3.c families/qwen.c families/qwen35.c
    families/smollm3.c)
target_link_libraries(tenon-models PUBLIC tenon-formats tenon-quantize tenon-core PRIVATE PkgConfig::PCRE2)
