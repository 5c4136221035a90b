# What the plugin's build shares with that of its tests, which put the same driver over a double of Metal.
include_guard(GLOBAL)

find_program(TENON_GLSLC glslc)
find_program(TENON_SPIRV_CROSS spirv-cross)

# tenon_add_metal_driver(TARGET) adds the driver's sources, and the shaders in Metal's language.
function(tenon_add_metal_driver target)
    set(folder ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
    # Even the double reads the kernels.
    set(TENON_GPU_KERNELS ON)
    tenon_compile_shaders(shaders FEATURES teams halves)
    foreach(shader ${shaders})
        # Apple's GPUs all have teams.
        string(REGEX REPLACE "\\.spv$" "" stem ${shader})
        if(NOT ${stem}_teams.spv IN_LIST shaders)
            add_custom_command(OUTPUT ${stem}.metal DEPENDS ${shader} ${folder}/translate.cmake VERBATIM
                COMMAND ${CMAKE_COMMAND} -DSPIRV_CROSS=${TENON_SPIRV_CROSS} -DINPUT=${shader} -DOUTPUT=${stem}.metal
                    -P ${folder}/translate.cmake)
            list(APPEND translated ${stem}.metal)
        endif()
    endforeach()
    tenon_embed_modules(${target} ${translated})
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
    target_sources(${target} PRIVATE ${sources})
    target_link_libraries(${target} PRIVATE Tenon::gpu Threads::Threads)
endfunction()
