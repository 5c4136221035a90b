tenon_runtime_part(convert convert.c from_gguf.c generate.c)
target_link_libraries(tenon-convert PUBLIC tenon-formats tenon-models tenon-quantize tenon-tokenizer)
