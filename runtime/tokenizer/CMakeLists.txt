# 10.40 is the first release that knows binary properties such as \p{Alphabetic}.
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET GLOBAL libpcre2-8>=10.40)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)

tenon_runtime_part(tokenizer
    added.c bpe_encode.c bpe_table.c charsmap.c from_folder.c from_gguf.c json_model.c json_specials.c json_steps.c
    oniguruma.c pattern.c pipeline.c pre_tokenizers.c steps.c tokenizer.c trie.c unicode.c unigram.c vocabulary.c
    wordpiece.c)
target_link_libraries(tenon-tokenizer PUBLIC tenon-formats PRIVATE PkgConfig::PCRE2 PkgConfig::UTF8PROC)
