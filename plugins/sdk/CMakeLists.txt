add_library(tenon-sdk STATIC blocks.c cgroup.c encode.c host.c match.c)
add_library(Tenon::sdk ALIAS tenon-sdk)
target_include_directories(tenon-sdk PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(tenon-sdk PUBLIC tenon-abi m)

# Out of link-time optimisation, so that its instructions cannot reach code that runs on any processor.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
    target_sources(tenon-sdk PRIVATE blocks_avx2.c)
    set_source_files_properties(blocks_avx2.c PROPERTIES COMPILE_OPTIONS "-mavx2;-mtune=haswell;-fno-lto")
endif()
