tenon_runtime_part(grammar grammar.c)
