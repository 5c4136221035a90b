# find_package(Tenon) gives Tenon::abi, Tenon::sdk, Tenon::gpu, Tenon::core, Tenon::runtime and tenon_add_plugin().
# After it, include(TenonBuild) opts in to the compiler settings of Tenon's own tree, and include(gpu/TenonGpu) gives
# the means to build in the GPU kernels.
include(${CMAKE_CURRENT_LIST_DIR}/TenonTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/TenonPlugin.cmake)
list(APPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_LIST_DIR})
