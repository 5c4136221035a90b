# cmake -DSPIRV_CROSS=program -DINPUT=NAME.spv -DOUTPUT=NAME.metal -P translate.cmake
#
# Makes Metal's source of one shader, under a line that names it.
cmake_minimum_required(VERSION 3.20)

execute_process(COMMAND ${SPIRV_CROSS} ${INPUT} --msl --msl-version 30000
    OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)

# SPIRV-Cross numbers the buffers as it meets them. The driver gives every kernel the same two, as recording.c has them.
string(REGEX REPLACE "(launch_block& [a-z_]+ ..buffer).[0-9]+." "\\1(0)" text "${text}")
string(REGEX REPLACE "(range_block& [a-z_]+ ..buffer).[0-9]+." "\\1(1)" text "${text}")
string(REGEX REPLACE "(launch|range)_block& [a-z_]+ ..buffer" "" rest "${text}")
if(rest MATCHES "[^,(]*\\[\\[(buffer|threadgroup)\\(")
    message(FATAL_ERROR "${INPUT} takes what the driver does not bind: ${CMAKE_MATCH_0}")
endif()

# These may take infinities for impossible, whatever the compiler's options.
string(REGEX REPLACE "fast::(min|max|clamp)\\(" "precise::\\1(" text "${text}")

# It guards exact arithmetic against fast math, which is off, and keeps that from being inlined in the inner loops.
string(REPLACE "[[clang::optnone]] " "inline " text "${text}")

if(NOT text MATCHES "gl_WorkGroupSize[^=\n]* = uint3.([0-9]+)u, 1u, 1u.")
    message(FATAL_ERROR "${INPUT} has no fixed count of threads")
endif()
get_filename_component(name ${INPUT} NAME_WE)
file(WRITE ${OUTPUT} "// ${name}, for ${CMAKE_MATCH_1} threads\n${text}")
