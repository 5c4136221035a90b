tenon_runtime_part(formats
    buffer.c file.c folder.c gguf.c gguf_parts.c gguf_reader.c json.c metadata.c model.c safetensors.c sniff.c
    tensors.c text.c)
target_link_libraries(tenon-formats PUBLIC PkgConfig::JANSSON)
