target_sources(tenon-command PRIVATE serve.c)
