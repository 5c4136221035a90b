#include "tokenizer/pre_tokenizers.h"

#define GPT4_PATTERN(digits)                                                                                       \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}" digits "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|"  \
    "\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

static const tn__pre_tokenizer pre_tokenizers[] = {
    {"dbrx", 0, {GPT4_PATTERN("{1,3}")}},
    {"default", 0, {"[\\p{P}$+<=>^~|]+", TN__GPT2_PATTERN, "\\p{N}+", "[0-9]{3}"}},
    {"deepseek-coder",
     0,
     {"[\\r\\n]", "\\s?\\p{L}+", "\\s?\\p{P}+", "[\\x{800}-\\x{9fa5}\\x{ac00}-\\x{d7ff}]+", "\\p{N}"}},
    {"falcon", 0, {TN__PUNCTUATION "+", TN__GPT2_PATTERN, "[0-9]{3}"}},
    {"gpt-2", 0, {TN__GPT2_PATTERN}},
    {"lfm2", TN__WHOLE_WORDS | TN__ADDS_BOS, {GPT4_PATTERN("{1,3}")}},
    {"llama-bpe", TN__WHOLE_WORDS | TN__ADDS_BOS, {GPT4_PATTERN("{1,3}")}},
    {"llama-v3", TN__WHOLE_WORDS | TN__ADDS_BOS, {GPT4_PATTERN("{1,3}")}},
    {"llama3", TN__WHOLE_WORDS | TN__ADDS_BOS, {GPT4_PATTERN("{1,3}")}},
    {"mpt", 0, {TN__GPT2_PATTERN}},
    {"olmo", 0, {TN__GPT2_PATTERN}},
    {"qwen2", 0, {GPT4_PATTERN("")}},
    {"refact", 0, {"\\p{N}", TN__GPT2_PATTERN}},
    {"smollm", 0, {"\\p{N}", TN__GPT2_PATTERN}},
    {"starcoder", 0, {"\\p{N}", TN__GPT2_PATTERN}},
};

tn_status tn__find_pre_tokenizer(tn__text name, const tn__pre_tokenizer **found, tn_error *error) {
    for (*found = pre_tokenizers; *found < pre_tokenizers + TN__COUNT(pre_tokenizers); ++*found)
        if (tn__text_is(name, (*found)->name))
            return TN_OK;
    return TN__FAIL_UNKNOWN(error, "pre-tokenizer", name, pre_tokenizers);
}
