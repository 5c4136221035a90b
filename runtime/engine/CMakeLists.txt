tenon_runtime_part(engine batch.c context.c decode.c embed.c engine.c load.c pipeline.c saving.c sequence.c steps.c)
target_link_libraries(tenon-engine PUBLIC tenon-memory tenon-placement tenon-sampling)
