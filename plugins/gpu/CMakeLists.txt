add_library(tenon-gpu STATIC
    cache.c compile.c cuts.c hazards.c limits.c lower_memory.c lower_products.c lower_rows.c match_products.c memory.c
    plugin.c queue.c run.c supports.c transfers.c shaders/claim_products.c shaders/tuning.c)
add_library(Tenon::gpu ALIAS tenon-gpu)
target_include_directories(tenon-gpu PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(tenon-gpu PUBLIC tenon-sdk Threads::Threads)
