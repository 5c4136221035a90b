tenon_runtime_part(quantize quantize.c)
target_link_libraries(tenon-quantize PUBLIC tenon-sdk)
