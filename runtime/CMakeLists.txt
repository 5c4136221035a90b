pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson>=2.14)

# One folder of the runtime. Tests link a part alone; libtenon.so is all of them.
function(tenon_runtime_part name)
    add_library(tenon-${name} STATIC ${ARGN})
    target_include_directories(tenon-${name} PUBLIC ${PROJECT_SOURCE_DIR}/runtime ${PROJECT_SOURCE_DIR}/runtime/include)
    target_link_libraries(tenon-${name} PUBLIC tenon-abi m)
endfunction()

add_library(tenon SHARED)
add_library(Tenon::runtime ALIAS tenon)
foreach(part formats tokenizer sampling hub models memory conformance placement engine)
    add_subdirectory(${part})
    target_sources(tenon PRIVATE $<TARGET_OBJECTS:tenon-${part}>)
    target_link_libraries(tenon PRIVATE tenon-${part})
endforeach()
target_include_directories(tenon PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(tenon PUBLIC tenon-core)
set_target_properties(tenon PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
