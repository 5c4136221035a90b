# What the builds of the GPU plugins share. It is installed with kernels/, shaders/, stream/ and the header of arguments beside it.
include_guard(GLOBAL)

option(TENON_GPU_NATIVE "By default, compile kernels for this machine's GPUs only" ${TENON_TESTS})
option(TENON_GPU_KERNELS "Compile the kernels of CUDA and ROCm, and the shaders; without them the plugins suit only test doubles" ON)

# Sets `prelude`, the headers that come before each module, and `modules`.
macro(tenon_gpu_kernels)
    get_property(gpu_folder GLOBAL PROPERTY TENON_GPU_FOLDER)
    set(prelude kernels/dialect.h include/tenon/gpu/arguments.h kernels/groups.h kernels/blocks.h kernels/weights.h)
    list(TRANSFORM prelude PREPEND ${gpu_folder}/)
    get_target_property(sdk_headers Tenon::sdk INTERFACE_INCLUDE_DIRECTORIES)
    list(GET sdk_headers 0 sdk_headers)
    string(REGEX REPLACE "^.<BUILD_INTERFACE:|>$" "" sdk_headers "${sdk_headers}")
    list(INSERT prelude 1 ${sdk_headers}/tenon/sdk/codebooks.h)
    file(GLOB modules CONFIGURE_DEPENDS ${gpu_folder}/kernels/*.cl)
endmacro()
set_property(GLOBAL PROPERTY TENON_GPU_FOLDER ${CMAKE_CURRENT_LIST_DIR})
include(${CMAKE_CURRENT_LIST_DIR}/shaders/Shaders.cmake)

# Ends the plugin's CMakeLists.txt. It is an error if the plugin is all that there is to build.
macro(tenon_leave_out name reason)
    if(CMAKE_CURRENT_SOURCE_DIR STREQUAL CMAKE_SOURCE_DIR)
        message(FATAL_ERROR "The ${name} plugin cannot be built: ${reason}")
    endif()
    message(NOTICE "Plugin ${name}: left out, as ${reason}")
    return()
endmacro()

# tenon_embed_modules(TARGET FILE...) defines what <tenon/gpu/modules.h> declares.
function(tenon_embed_modules target)
    set(text "#include <tenon/gpu/modules.h>\n")
    set(names)
    foreach(path ${ARGN})
        get_filename_component(name ${path} NAME_WE)
        if(name IN_LIST names)
            message(FATAL_ERROR "${target} has two modules called ${name}; rename ${path}")
        endif()
        list(APPEND names ${name})
        string(MAKE_C_IDENTIFIER module_${name} symbol)
        string(APPEND text "__attribute__((visibility(\"hidden\"))) extern const char ${symbol}[], ${symbol}_end[];\n"
            "__asm__(\".pushsection .rodata\\n.balign 64\\n.globl ${symbol}\\n.hidden ${symbol}\\n${symbol}:\\n"
            ".incbin \\\"${path}\\\"\\n.globl ${symbol}_end\\n.hidden ${symbol}_end\\n${symbol}_end:\\n.byte 0\\n.popsection\");\n")
        string(APPEND table "{\"${name}\", ${symbol}, ${symbol}_end},\n")
    endforeach()
    list(LENGTH names count)
    set(source ${CMAKE_CURRENT_BINARY_DIR}/modules.c)
    file(GENERATE OUTPUT ${source} CONTENT
        "${text}const tn_gpu_module tn_gpu_modules[] = {\n${table}};\nconst uint32_t tn_gpu_module_count = ${count};\n")
    set_source_files_properties(${source} PROPERTIES OBJECT_DEPENDS "${ARGN}" COMPILE_OPTIONS -fno-lto)
    target_sources(${target} PRIVATE ${source})
endfunction()

# tenon_compile_modules(LIST MODULES FILE... COMPILER WORD...) adds an image of each module to the list. The compiler
# takes GCC's options for preludes and dependencies.
function(tenon_compile_modules list)
    cmake_parse_arguments(given "" "" "MODULES;COMPILER" ${ARGN})
    tenon_gpu_kernels()
    list(TRANSFORM prelude PREPEND "-include;")
    foreach(module ${given_MODULES})
        get_filename_component(stem ${module} NAME_WE)
        set(image ${CMAKE_CURRENT_BINARY_DIR}/${stem}.image)
        if(TENON_GPU_KERNELS)
            add_custom_command(OUTPUT ${image} DEPENDS ${module} DEPFILE ${image}.d VERBATIM
                COMMAND ${given_COMPILER} ${prelude} -MD -MF ${image}.d -MT ${image} -o ${image} ${module})
        else()
            set(image ${module})
        endif()
        list(APPEND ${list} ${image})
    endforeach()
    set(${list} ${${list}} PARENT_SCOPE)
endfunction()

# tenon_add_stream_plugin(NAME SOURCE...) makes a plugin from stream/ and the calling folder's vendor.h.
function(tenon_add_stream_plugin name)
    tenon_gpu_kernels()
    file(GLOB shared ${gpu_folder}/stream/*.c)
    tenon_add_plugin(${name} ${shared} ${ARGN})
    target_include_directories(tenon-${name} PRIVATE . ${gpu_folder}/stream)
    target_link_libraries(tenon-${name} PRIVATE Tenon::gpu Threads::Threads ${CMAKE_DL_LIBS})
endfunction()
