tenon_runtime_part(convert conventions.c convert.c from_folder.c from_gguf.c generate.c settings.c templates.c
    tensors.c verify.c vocabulary.c)
target_link_libraries(tenon-convert PUBLIC tenon-formats tenon-models tenon-quantize tenon-tokenizer)
