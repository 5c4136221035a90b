# Compiling the kernels to SPIR-V, for the drivers that take shaders.
include_guard(GLOBAL)

# tenon_shader(NAME KERNEL FEATURE FILE...), within tenon_compile_shaders(). FEATURE may be "none". A kernel that
# reduces over its group comes in a second variant, NAME_teams.
function(tenon_shader name kernel feature)
    if(NOT feature IN_LIST given_FEATURES AND NOT feature STREQUAL none)
        return()
    endif()
    set(types ${here}/dialect.glsl ${here}/maths.glsl ${gpu_folder}/include/tenon/gpu/arguments.h ${here}/shapes.h
        ${here}/fixed.glsl)
    set(code ${kernels}/groups.h ${kernels}/blocks.h ${kernels}/weights.h ${ARGN})
    set(stem ${CMAKE_CURRENT_BINARY_DIR}/shaders/${name})
    add_custom_command(OUTPUT ${stem}.comp DEPENDS ${types} ${code} ${here}/translate.cmake VERBATIM
        COMMAND ${CMAKE_COMMAND} -DKERNEL=${kernel} "-DTYPES=${types}" "-DCODE=${code}" -DOUTPUT=${stem}.comp
            -P ${here}/translate.cmake)
    list(GET ARGN -1 last)
    file(READ ${last} text)
    string(TOUPPER -D${feature} definition)
    set(compile ${TENON_GLSLC} --target-env=vulkan1.2 -Werror ${definition} ${stem}.comp)
    add_custom_command(OUTPUT ${stem}.spv DEPENDS ${stem}.comp VERBATIM COMMAND ${compile} -o ${stem}.spv)
    list(APPEND images ${stem}.spv)
    if(teams IN_LIST given_FEATURES AND text MATCHES "\nKERNEL\\(${kernel},[^}]*SHARED[^;]* room\\[")
        add_custom_command(OUTPUT ${stem}_teams.spv DEPENDS ${stem}.comp VERBATIM
            COMMAND ${compile} -DTEAMS -o ${stem}_teams.spv)
        list(APPEND images ${stem}_teams.spv)
    endif()
    set(images ${images} PARENT_SCOPE)
endfunction()

# tenon_compile_shaders(LIST FEATURES [teams] [halves] [dots] [matrices]) adds a NAME.spv for each kernel to the list,
# compiled by TENON_GLSLC. They are left for drivers to optimise, which keeps them small and quick to build.
function(tenon_compile_shaders list)
    cmake_parse_arguments(given "" "" FEATURES ${ARGN})
    tenon_gpu_kernels()
    set(here ${gpu_folder}/shaders)
    set(kernels ${gpu_folder}/kernels)
    set(images ${${list}})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${modules})
    foreach(module ${modules})
        file(STRINGS ${module} lines REGEX "^KERNEL")
        list(TRANSFORM lines REPLACE "^KERNEL.([a-z_]+),.*" "\\1")
        foreach(kernel ${lines})
            tenon_shader(${kernel} ${kernel} none ${module})
        endforeach()
    endforeach()

    tenon_shader(pack_rows pack_rows none ${here}/pack.glsl)
    tenon_shader(prepare_bytes prepare_bytes dots ${here}/prepare.glsl)
    tenon_shader(prepare_halves prepare_halves halves ${here}/prepare.glsl)
    set(by_units ${here}/units.glsl ${here}/by_units.glsl ${kernels}/matvec.cl)
    foreach(kernel multiply_one multiply_few)
        tenon_shader(${kernel}_units ${kernel} none ${by_units})
        tenon_shader(${kernel}_dots ${kernel} dots ${by_units})
    endforeach()
    set(tile ${here}/units.glsl ${here}/tile.glsl)
    set(fragments ${here}/fragments.glsl)
    tenon_shader(multiply_halves multiply_plain halves ${tile} ${here}/multiply_plain.glsl)
    tenon_shader(multiply_dots multiply_plain dots ${tile} ${here}/multiply_plain.glsl)
    tenon_shader(multiply_matrices multiply_matrices matrices ${tile} ${fragments} ${here}/multiply_matrices.glsl)
    tenon_shader(attend_matrices attend_matrices matrices ${here}/units.glsl ${fragments} ${here}/attend_matrices.glsl)
    set(${list} ${images} PARENT_SCOPE)
endfunction()
