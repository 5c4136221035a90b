pkg_check_modules(CRYPTO REQUIRED IMPORTED_TARGET libcrypto)

tenon_runtime_part(memory append.c edit.c memory.c pool.c prefix.c restore.c rows.c save.c)
target_link_libraries(tenon-memory PUBLIC tenon-models PkgConfig::CRYPTO)
