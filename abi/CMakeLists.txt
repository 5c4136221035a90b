add_library(tenon-abi INTERFACE)
add_library(Tenon::abi ALIAS tenon-abi)
target_include_directories(tenon-abi INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
