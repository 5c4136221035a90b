tenon_runtime_part(engine context.c decode.c load.c)
target_link_libraries(tenon-engine PUBLIC tenon-models tenon-placement)
