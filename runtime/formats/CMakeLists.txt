tenon_runtime_part(formats
    buffer.c file.c folder.c gguf.c gguf_parts.c gguf_reader.c gguf_writer.c json.c metadata.c model.c
    random_weights.c replace.c safetensors.c save.c sniff.c synthetic.c tensors.c text.c)
target_link_libraries(tenon-formats PUBLIC PkgConfig::JANSSON)
