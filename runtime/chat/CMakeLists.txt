tenon_runtime_part(chat
    adapt.c call_json.c call_rules.c calls.c constraint.c formats.c gaps.c literals.c parser.c prompt.c request.c
    schema.c sources.c template.c)
target_link_libraries(tenon-chat PUBLIC tenon-jinja tenon-grammar tenon-tokenizer)
