tenon_runtime_part(grammar
    analysis.c classes.c dfa.c gbnf.c grammar.c guide.c machine.c nfa.c pattern.c ranges.c rules.c schema.c
    schema_arrays.c schema_keywords.c schema_lists.c schema_negation.c schema_numbers.c schema_objects.c
    schema_refs.c schema_strings.c schema_values.c table.c)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)
target_link_libraries(tenon-grammar PUBLIC tenon-tokenizer PRIVATE PkgConfig::UTF8PROC)
