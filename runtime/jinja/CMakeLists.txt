pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)

tenon_runtime_part(jinja
    access.c call.c collection_methods.c evaluate.c execute.c format.c globals.c jinja.c lexer.c list_filters.c
    operators.c parse_expression.c parse_statement.c predicates.c print.c run.c scalar_filters.c string_methods.c
    text.c value.c)
target_link_libraries(tenon-jinja PUBLIC tenon-formats PRIVATE PkgConfig::UTF8PROC)
