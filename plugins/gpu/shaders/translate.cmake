# cmake -DKERNEL=name -DTYPES=file;... -DCODE=file;... -DOUTPUT=file -P translate.cmake
#
# Joins files into the GLSL of one kernel, and does what macros cannot. Among TYPES, enumerations become constants. Among
# CODE, the kernel becomes main(), other kernels go, and its SHARED arrays and its launch become global, so that they are
# no longer passed to functions. It counts on the layout that clang-format gives.
cmake_minimum_required(VERSION 3.20)

function(join text)
    set(${text} "")
    foreach(path ${ARGN})
        file(READ ${path} part)
        string(APPEND ${text} "${part}\n")
    endforeach()
    string(REGEX REPLACE "typedef (struct [a-z_]+ {[^}]*}) [a-z_]+;" "\\1;" ${text} "${${text}}")
    set(${text} "${${text}}" PARENT_SCOPE)
endfunction()

# Removes from `code` the definition that begins with this text.
macro(remove_definition beginning)
    string(FIND "${code}" "${beginning}" start)
    string(SUBSTRING "${code}" ${start} -1 rest)
    string(SUBSTRING "${code}" 0 ${start} code)
    string(FIND "${rest}" "\n}\n" end)
    math(EXPR end "${end} + 2")
    string(SUBSTRING "${rest}" ${end} -1 rest)
    string(APPEND code "${rest}")
endmacro()

join(types ${TYPES})
string(REGEX REPLACE "enum { (GPU_TYPES[^}]*)}" "const uint \\1 GPU_NO_TYPE = ~0u" types "${types}")
while(types MATCHES "\nenum {([^}]*)}")
    set(enumeration "${CMAKE_MATCH_0}")
    string(REGEX REPLACE "/\\*[^*]*\\*/|[ \n]" "" members "${CMAKE_MATCH_1}")
    string(REPLACE "," ";" members "${members}")
    set(constants "")
    set(next 0)
    foreach(member ${members})
        if(NOT member MATCHES "=")
            string(APPEND member "=${next}")
        endif()
        string(REGEX REPLACE "=.*" "+1" next ${member})
        list(APPEND constants ${member})
    endforeach()
    list(JOIN constants ", " constants)
    string(REPLACE "${enumeration}" "\nconst uint ${constants}" types "${types}")
endwhile()

join(code ${CODE})
string(REGEX MATCHALL "\nKERNEL\\([a-z_]+," kernels "${code}")
list(REMOVE_ITEM kernels "\nKERNEL(${KERNEL},")
foreach(other ${kernels})
    remove_definition("${other}")
endforeach()
if(NOT code MATCHES "\nKERNEL\\(${KERNEL}, ([A-Z_]+), ([a-z_]+)\\)")
    message(FATAL_ERROR "There is no kernel ${KERNEL} in ${CODE}")
endif()
string(REPLACE "${CMAKE_MATCH_0}" "\nvoid main()" code "${code}")
set(arguments ${CMAKE_MATCH_2})
set(size ${CMAKE_MATCH_1})
if(size MATCHES "^FIXED_")
    set(size "local_size_x_id = ${size}")
else()
    set(size "local_size_x = ${size}")
endif()

# The sizes of SHARED arrays may be macros, which it does no harm to define twice.
string(REGEX MATCHALL "\n#define [A-Z_]+ [0-9]+" numbers "${code}")
list(JOIN numbers "" numbers)
string(REGEX MATCH "(\n    SHARED [^\n]*)+" shared "${code}")
string(REGEX REPLACE "\n    SHARED [^\n]*" "" code "${code}")
string(REGEX MATCHALL "\nFUNCTION [a-z_ ]+\\([a-z ]*LOCAL float \\*[a-z_]+, " sharers "${code}")
foreach(sharer ${sharers})
    string(REGEX MATCH " ([a-z_]+)\\(.*\\*([a-z_]+), " found "${sharer}")
    set(function ${CMAKE_MATCH_1})
    set(array ${CMAKE_MATCH_2})
    if(shared MATCHES " ${array}\\[")
        string(REGEX REPLACE " ${function}\\([a-z ]*(LOCAL float \\*)?${array}, " " ${function}(" code "${code}")
        string(REPLACE "(${function}(${array}, " "(${function}(" code "${code}")
    else()
        remove_definition("${sharer}")
    endif()
endforeach()
string(REGEX REPLACE "PLACES, const [a-z_]+ \\*arguments, |places, &arguments, " "" code "${code}")
string(REPLACE "arguments->" "arguments." code "${code}")

file(WRITE ${OUTPUT} "#version 460\n${types}${numbers}
layout(${size}) in;
layout(set = 0, binding = 0, std430) uniform launch_block {
    address places[16];
    ${arguments} given;
} launch;
#define arguments launch.given
${shared}
${code}")
