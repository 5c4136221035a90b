pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson)

# One folder of the runtime. Tests link a part alone; libtenon.so is all of them.
function(tenon_runtime_part name)
    add_library(tenon-${name} STATIC ${ARGN})
    target_include_directories(tenon-${name} PUBLIC ${PROJECT_SOURCE_DIR}/runtime ${PROJECT_SOURCE_DIR}/runtime/include)
    target_link_libraries(tenon-${name} PUBLIC tenon-abi m)
endfunction()

foreach(part formats tokenizer sampling hub)
    add_subdirectory(${part})
endforeach()
