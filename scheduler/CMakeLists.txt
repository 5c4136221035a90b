# The scheduler is the other half of libtenon-core.so.
target_sources(tenon-core PRIVATE cost.c explain.c load.c place.c plan.c residents.c run.c split.c)
target_include_directories(tenon-core PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
