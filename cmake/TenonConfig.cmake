# find_package(Tenon) gives Tenon::abi, Tenon::sdk, Tenon::core, Tenon::runtime and tenon_add_plugin(). After it,
# include(TenonBuild) opts in to the compiler settings of Tenon's own tree.
include(${CMAKE_CURRENT_LIST_DIR}/TenonTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/TenonPlugin.cmake)
list(APPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_LIST_DIR})
