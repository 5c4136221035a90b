file(GLOB sources CONFIGURE_DEPENDS *.c)
tenon_runtime_part(formats ${sources})
target_link_libraries(tenon-formats PUBLIC tenon-sdk PkgConfig::JANSSON Threads::Threads)
