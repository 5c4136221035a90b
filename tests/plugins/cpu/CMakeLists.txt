tenon_test(test-cpu-topology test_topology.c tenon-cpu-common)
tenon_test(test-cpu-pool test_pool.c tenon-cpu-common)
set_tests_properties(test-cpu-pool PROPERTIES LABELS threads)
# The linker routes the pool's requests for threads through the test, which refuses each in turn.
target_link_options(test-cpu-pool PRIVATE LINKER:--wrap=pthread_create)

tenon_test_program(cpu-same-bits same_bits.c tenon-conformance m)
tenon_test_program(cpu-check check.c tenon-conformance m)

# QEMU has neither AVX-VNNI nor AVX-512, so their kernels are built again over SIMDe, into tests/simde/.
find_path(SIMDE_FOLDER simde/x86/avx512.h)
if(SIMDE_FOLDER AND TARGET tenon-cpu-avx512 AND TARGET tenon-cpu-avx2 AND NOT TENON_SANITIZE)
    set(flags -mavx2 -mfma -mf16c -O1 -flax-vector-conversions -Wno-psabi
        "SHELL:-include ${CMAKE_CURRENT_SOURCE_DIR}/simde.h")
    tenon_cpu_variant(simde-avxvnni 0 TEST_ONLY BASED_ON avx2 NEEDS AVX2,FMA,F16C FLAGS ${flags})
    tenon_cpu_variant(simde-avx512 0 TEST_ONLY NEEDS AVX2,FMA,F16C FLAGS ${flags} -DEMULATE_AVX512)
    set_target_properties(tenon-cpu-simde-avxvnni tenon-cpu-simde-avx512 PROPERTIES
        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/simde)
endif()

# Built here only so that linters see it.
add_library(cpu-one-core OBJECT EXCLUDE_FROM_ALL arm/one_core.c)
target_link_libraries(cpu-one-core PRIVATE tenon-cpu-common)
