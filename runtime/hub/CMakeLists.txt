pkg_check_modules(CURL REQUIRED IMPORTED_TARGET GLOBAL libcurl>=7.62)
pkg_check_modules(CRYPTO REQUIRED IMPORTED_TARGET GLOBAL libcrypto)

tenon_runtime_part(hub api.c cache.c choice.c download.c gguf_name.c http.c listing.c offline.c pull.c reply.c request.c text.c)
target_link_libraries(tenon-hub PUBLIC PkgConfig::CURL PkgConfig::CRYPTO PkgConfig::JANSSON Threads::Threads)
