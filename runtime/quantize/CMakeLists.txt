tenon_runtime_part(quantize quantize.c quantizers.c)
target_link_libraries(tenon-quantize PUBLIC tenon-sdk)

# The quantisers again. They stay out of link-time optimisation, so that their instructions cannot reach code that
# runs on any processor.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
    add_library(tenon-quantize-avx2 STATIC quantizers.c)
    target_include_directories(tenon-quantize-avx2 PRIVATE ${PROJECT_SOURCE_DIR}/runtime)
    target_compile_definitions(tenon-quantize-avx2 PRIVATE FIND_QUANTIZER=tn__avx2_quantizer)
    target_compile_options(tenon-quantize-avx2 PRIVATE -mavx2 -mtune=haswell -fno-lto)
    target_link_libraries(tenon-quantize-avx2 PRIVATE tenon-sdk)
    target_link_libraries(tenon-quantize PRIVATE tenon-quantize-avx2)
endif()

# Optimising their instrumented loops takes minutes.
if(TENON_SANITIZE)
    set_source_files_properties(quantizers.c PROPERTIES COMPILE_OPTIONS "-O1;-g1")
endif()
