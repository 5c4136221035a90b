add_library(tenon-sdk STATIC blocks.c cgroup.c encode.c host.c match.c)
add_library(Tenon::sdk ALIAS tenon-sdk)
target_include_directories(tenon-sdk PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(tenon-sdk PUBLIC tenon-abi m)
