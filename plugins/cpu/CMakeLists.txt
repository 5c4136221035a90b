cmake_minimum_required(VERSION 3.20)
if(NOT TARGET Tenon::sdk)
    project(TenonCpu LANGUAGES C)
    find_package(Tenon REQUIRED)
    include(TenonBuild)
endif()

if(NOT TARGET PkgConfig::HWLOC)
    pkg_check_modules(HWLOC REQUIRED IMPORTED_TARGET GLOBAL hwloc>=2.5)
endif()

add_library(tenon-cpu-common STATIC
    compile.c layout.c measure.c panels.c pool.c run.c step_attention.c step_experts.c step_products.c
    step_recurrent.c step_rows.c topology.c)
target_include_directories(tenon-cpu-common PUBLIC .)
target_link_libraries(tenon-cpu-common PUBLIC Tenon::sdk PkgConfig::HWLOC Threads::Threads m)

set(TENON_CPU_VARIANTS "" CACHE STRING "The CPU variants to build beside the baseline; all if empty")
if(TENON_SANITIZE AND NOT TENON_CPU_VARIANTS)
    # Sanitizers would see much the same source in the others, at the cost of building each again.
    set(TENON_CPU_VARIANTS avx2 dotprod)
endif()
set(TENON_CPU_KERNEL_FLAGS "" CACHE STRING "More flags for the CPU's kernels")

# Only the kernels get a variant's flags. They stay out of link-time optimisation, so that none of their
# instructions can reach the code that runs before the processor has been checked.
function(tenon_cpu_kernels target flags)
    add_library(${target} OBJECT EXCLUDE_FROM_ALL ${ARGN})
    target_compile_options(${target} PRIVATE -fno-lto ${flags} ${TENON_CPU_KERNEL_FLAGS})
    target_link_libraries(${target} PRIVATE tenon-cpu-common)
endfunction()

# NEEDS names features in processor.c. Variants that differ only in their products of bytes share the other kernels:
# those of the one that they are BASED_ON. Linters see each source once, as the variant that is LINTED has it.
function(tenon_cpu_variant name rank)
    cmake_parse_arguments(variant "LINTED;TEST_ONLY" "NEEDS;BASED_ON" "FLAGS" ${ARGN})
    set(folder ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
    if(NOT variant_BASED_ON)
        set(variant_BASED_ON ${name})
        file(GLOB sources CONFIGURE_DEPENDS ${folder}/kernels/*.c)
        if(variant_NEEDS)
            list(APPEND sources ${folder}/packed/matmul_float.c)
        endif()
        set(level -O3)
        if(TENON_SANITIZE)
            set(level -O2)
        endif()
        tenon_cpu_kernels(tenon-floats-${name} "${level};${variant_FLAGS}" ${sources})
        set_target_properties(tenon-floats-${name} PROPERTIES EXPORT_COMPILE_COMMANDS ${variant_LINTED})
    endif()
    if(variant_NEEDS AND NOT variant_TEST_ONLY AND TENON_CPU_VARIANTS AND NOT name IN_LIST TENON_CPU_VARIANTS)
        return()
    endif()

    if(variant_TEST_ONLY)
        add_library(tenon-cpu-${name} MODULE ${folder}/plugin.c)
    else()
        tenon_add_plugin(cpu-${name} ${folder}/plugin.c)
    endif()
    set_target_properties(tenon-cpu-${name} PROPERTIES EXPORT_COMPILE_COMMANDS ${variant_LINTED})
    target_compile_definitions(tenon-cpu-${name} PRIVATE VARIANT_NAME="${name}" VARIANT_RANK=${rank})
    target_link_libraries(tenon-cpu-${name} PRIVATE tenon-floats-${variant_BASED_ON} tenon-cpu-common)
    if(NOT variant_NEEDS)
        target_sources(tenon-cpu-${name} PRIVATE ${folder}/baseline/variant.c)
        return()
    endif()
    # These unroll their own loops, and gain nothing from -O3.
    tenon_cpu_kernels(tenon-bytes-${name} "-O2;${variant_FLAGS}"
        ${folder}/packed/matmul_int8.c ${folder}/packed/panel.c ${folder}/packed/quantize.c)
    set_target_properties(tenon-bytes-${name} PROPERTIES EXPORT_COMPILE_COMMANDS ${variant_LINTED})
    target_sources(tenon-cpu-${name} PRIVATE ${folder}/processor.c $<TARGET_OBJECTS:tenon-bytes-${name}>)
    target_compile_definitions(tenon-cpu-${name} PRIVATE VARIANT_NEEDS=${variant_NEEDS})
endfunction()

tenon_cpu_variant(baseline 0)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
    set(avx2 -mavx2 -mfma -mf16c)
    tenon_cpu_variant(sse4 10 NEEDS SSSE3,SSE4_1 FLAGS -msse4.1)
    tenon_cpu_variant(avx2 20 LINTED NEEDS AVX2,FMA,F16C FLAGS ${avx2} -mtune=haswell)
    tenon_cpu_variant(avxvnni 30 BASED_ON avx2 NEEDS AVX2,FMA,F16C,AVXVNNI FLAGS ${avx2} -mavxvnni -mtune=haswell)
    tenon_cpu_variant(avx512 40 NEEDS AVX2,FMA,F16C,AVX512F,AVX512DQ,AVX512BW,AVX512VL,AVX512VNNI
        FLAGS ${avx2} -mavx512f -mavx512dq -mavx512bw -mavx512vl -mavx512vnni -mtune=icelake-server)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
    # Scheduling before registers are allocated hoists a tile's loads until its sums are spilled.
    set(in_order $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)
    tenon_cpu_variant(neon 10 LINTED NEEDS NEON FLAGS ${in_order})
    tenon_cpu_variant(dotprod 20 BASED_ON neon NEEDS NEON,DOTPROD FLAGS -march=armv8.2-a+dotprod ${in_order})
    tenon_cpu_variant(i8mm 30 BASED_ON neon NEEDS NEON,DOTPROD,I8MM
        FLAGS -march=armv8.2-a+dotprod+i8mm ${in_order})
endif()
