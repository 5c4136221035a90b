tenon_runtime_part(engine context.c decode.c)
target_link_libraries(tenon-engine PUBLIC tenon-models)
