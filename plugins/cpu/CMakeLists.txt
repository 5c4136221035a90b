cmake_minimum_required(VERSION 3.20)
if(NOT TARGET Tenon::sdk)
    project(TenonCpu LANGUAGES C)
    find_package(Tenon REQUIRED)
    include(TenonBuild)
endif()

pkg_check_modules(HWLOC REQUIRED IMPORTED_TARGET GLOBAL hwloc>=2.5)

add_library(tenon-cpu-common STATIC
    compile.c layout.c measure.c panels.c pool.c run.c step_attention.c step_experts.c step_products.c
    step_recurrent.c step_rows.c topology.c)
target_include_directories(tenon-cpu-common PUBLIC .)
target_link_libraries(tenon-cpu-common PUBLIC Tenon::sdk PkgConfig::HWLOC Threads::Threads m)

set(kernel_optimisation -O3)
if(TENON_SANITIZE)
    set(kernel_optimisation -O2)
endif()

# Only the kernels get the variant's FLAGS. They stay out of link-time optimisation, so that none of their
# instructions can reach the code that runs before the processor has been checked.
function(tenon_cpu_variant name rank)
    cmake_parse_arguments(variant "" "" "FLAGS;KERNELS" ${ARGN})
    add_library(tenon-kernels-${name} OBJECT
        kernels/attention.c kernels/cache.c kernels/delta.c kernels/limits.c kernels/matmul_plain.c
        kernels/recurrent.c kernels/route.c kernels/rows.c ${variant_KERNELS})
    target_compile_options(tenon-kernels-${name} PRIVATE ${variant_FLAGS} ${kernel_optimisation} -fno-lto)
    target_link_libraries(tenon-kernels-${name} PRIVATE tenon-cpu-common)

    tenon_add_plugin(cpu-${name} plugin.c ${name}/variant.c)
    target_compile_definitions(tenon-cpu-${name} PRIVATE VARIANT_NAME="${name}" VARIANT_RANK=${rank})
    target_link_libraries(tenon-cpu-${name} PRIVATE tenon-kernels-${name} tenon-cpu-common)
endfunction()

tenon_cpu_variant(baseline 0)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
    tenon_cpu_variant(avx2 20 FLAGS -mavx2 -mfma -mf16c -mtune=haswell
        KERNELS avx2/matmul_float.c avx2/matmul_int8.c avx2/panel.c avx2/quantize.c)
endif()
