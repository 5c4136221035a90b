#include "tokenizer/pre_tokenizers.h"

#define CONTRACTION "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
#define LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define SIGNS " ?[^\\s\\p{L}\\p{N}]+"
#define SPACES "\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define GPT4(digits) CONTRACTION "|" LEAD "\\p{L}+|\\p{N}" digits "|" SIGNS "[\\r\\n]*|" SPACES

/* Words that end where the case rises, as GPT-4o cuts them. */
#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define BY_CASE(upper, lower, tail) LEAD upper "*" lower "+" tail "|" LEAD upper "+" lower "*" tail
#define GPT4O(tail, digits) BY_CASE(UPPER, LOWER, tail) "|\\p{N}" digits "|" SIGNS "[\\r\\n/]*|" SPACES
#define BUT_HAN(letter) "(?:(?!\\p{Han})" letter ")"

#define DEEPSEEK_IDEOGRAPHS "[\\x{800}-\\x{9fa5}\\x{ac00}-\\x{d7ff}]+"
#define BLOOM " ?[^()\\s|.,!?\\x{2026}\\x{3002}\\x{ff0c}\\x{3001}\\x{964}\\x{6d4}\\x{60c}]+"

/* Most cased letters, but not quite any class of Unicode's. */
#define DEEPSEEK_LETTERS                                                                                           \
    "A-Za-z\\x{b5}\\x{c0}-\\x{d6}\\x{d8}-\\x{f6}\\x{f8}-\\x{1ba}\\x{1bc}-\\x{1bf}\\x{1c4}-\\x{293}"                \
    "\\x{295}-\\x{2af}\\x{370}-\\x{373}\\x{376}\\x{377}\\x{37b}-\\x{37d}\\x{37f}\\x{386}\\x{388}-\\x{38a}"         \
    "\\x{38c}\\x{38e}-\\x{3a1}\\x{3a3}-\\x{3f5}\\x{3f7}-\\x{481}\\x{48a}-\\x{52f}\\x{531}-\\x{556}"                \
    "\\x{10a0}-\\x{10c5}\\x{13a0}-\\x{13f5}\\x{13f8}-\\x{13fd}\\x{1c90}-\\x{1cba}\\x{1cbd}-\\x{1cbf}"              \
    "\\x{1d00}-\\x{1d2b}\\x{1d6b}-\\x{1d77}\\x{1d79}-\\x{1d9a}\\x{1e00}-\\x{1f15}\\x{1f18}-\\x{1f1d}"              \
    "\\x{1f20}-\\x{1f45}\\x{1f48}-\\x{1f4d}\\x{1f50}-\\x{1f57}\\x{1f59}\\x{1f5b}\\x{1f5d}\\x{1f5f}-\\x{1f7d}"      \
    "\\x{1f80}-\\x{1fb4}\\x{1fb6}-\\x{1fbc}\\x{1fbe}\\x{1fc2}-\\x{1fc4}\\x{1fc6}-\\x{1fcc}\\x{1fd0}-\\x{1fd3}"     \
    "\\x{1fd6}-\\x{1fdb}\\x{1fe0}-\\x{1fec}\\x{1ff2}-\\x{1ff4}\\x{1ff6}-\\x{1ffc}\\x{2102}\\x{2107}"               \
    "\\x{210a}-\\x{2113}\\x{2115}\\x{2119}-\\x{211d}\\x{2124}\\x{2126}\\x{2128}\\x{212a}-\\x{212d}"                \
    "\\x{212f}-\\x{2134}\\x{2139}\\x{213c}-\\x{213f}\\x{2145}-\\x{2149}\\x{214e}\\x{2183}\\x{2184}"                \
    "\\x{2c00}-\\x{2c7b}\\x{2c7e}-\\x{2ce4}\\x{2ceb}-\\x{2cee}\\x{2cf2}\\x{2cf3}\\x{a640}-\\x{a66d}"               \
    "\\x{a680}-\\x{a69b}\\x{a722}-\\x{a76f}\\x{a771}-\\x{a787}\\x{a78b}-\\x{a78e}\\x{ab70}-\\x{abbf}"              \
    "\\x{fb00}-\\x{fb06}\\x{fb13}-\\x{fb17}\\x{ff21}-\\x{ff3a}\\x{ff41}-\\x{ff5a}\\x{10400}-\\x{1044f}"            \
    "\\x{104b0}-\\x{104d3}\\x{104d8}-\\x{104fb}\\x{10c80}-\\x{10cb2}\\x{10cc0}-\\x{10cf2}\\x{118a0}-\\x{118df}"    \
    "\\x{1e900}-\\x{1e943}"

/* Of rows that split alike, the first is the one that conversion names. */
static const tn__pre_tokenizer rows[] = {
    {"gpt-2 phi-2 mpt olmo jais trillion granite-docling exaone4 gigachat mellum a.x-4.0 modern-bert roberta-bpe "
     "jina-es jina-de jina-v1-en jina-v2-es jina-v2-de jina-v2-code",
     0,
     {TN__GPT2_PATTERN}},
    {"smollm starcoder refact command-r codeshell exaone minerva-7b mellum2", 0, {"\\p{N}", TN__GPT2_PATTERN}},
    {"llama-bpe llama3 llama-v3 falcon3 falcon-h1 lfm2 midm-2.0 jina-v5-nano",
     TN__WHOLE_WORDS | TN__ADDS_BOS,
     {GPT4("{1,3}")}},
    {"glm4 glm5", TN__WHOLE_WORDS, {GPT4("{1,3}")}},
    {"dbrx smaug-bpe chatglm-bpe", 0, {GPT4("{1,3}")}},
    {"qwen2 deepseek-r1-qwen stablelm2 hunyuan solar-open grok-2 megrez kormo f2llmv2 domyn-edge bailingmoe "
     "bailingmoe2 llada-moe",
     0,
     {GPT4("")}},
    {"qwen35", 0, {CONTRACTION "|" LEAD "[\\p{L}\\p{M}]+|\\p{N}| ?[^\\s\\p{L}\\p{M}\\p{N}]+[\\r\\n]*|" SPACES}},
    {"seed-coder", 0, {CONTRACTION "|" LEAD "\\p{L}+|\\p{N}|" SIGNS "|" SPACES}},
    {"gpt-4o llama4 inkling2 granite-embed-multi-97m", TN__WHOLE_WORDS, {GPT4O(CONTRACTION "?", "{1,3}")}},
    {"minimax-m2 kanana2 talkie", 0, {GPT4O(CONTRACTION "?", "{1,3}")}},
    {"tekken pixtral", TN__WHOLE_WORDS | TN__ADDS_BOS, {GPT4O("", "")}},
    {"kimi-k2",
     0,
     {"\\p{Han}+|" BY_CASE(BUT_HAN(UPPER), BUT_HAN(LOWER), CONTRACTION "?") "|\\p{N}{1,3}|" SIGNS
                                                                            "[\\r\\n]*|" SPACES}},
    {"deepseek-coder", 0, {"[\\r\\n]", "\\s?\\p{L}+", "\\s?\\p{P}+", DEEPSEEK_IDEOGRAPHS, "\\p{N}"}},
    {"deepseek-llm",
     0,
     {"[\\r\\n]", "\\s?[" DEEPSEEK_LETTERS "]+",
      "\\s?[!-/:-~\\x{ff01}-\\x{ff0f}\\x{ff1a}-\\x{ff5e}\\x{2018}-\\x{201f}\\x{3000}-\\x{3002}]+", "(?<!\\s)\\s++$",
      DEEPSEEK_IDEOGRAPHS, "\\p{N}+"}},
    {"deepseek-v3 hunyuan-dense joyai-llm hy_v4",
     0,
     {"\\p{N}{1,3}", "[\\x{4e00}-\\x{9fa5}\\x{3040}-\\x{30ff}]+",
      "[!-/:-@\\[-`{-~][A-Za-z]+|[^\\r\\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\\r\\n]*|" SPACES}},
    {"falcon", 0, {TN__PUNCTUATION "+", TN__GPT2_PATTERN, "[0-9]{3}"}},
    {"bloom poro-chat gpt3-finnish", 0, {BLOOM}},
    {"viking", 0, {BLOOM, "\\p{N}"}},
    {"default", 0, {"[\\p{P}$+<=>^~|]+", TN__GPT2_PATTERN, "\\p{N}+", "[0-9]{3}"}},
    {"gemma4 granite-embed-multi-311m", TN__MARKS_SPACES, {NULL}},
};

/* Letters of each case and script, marks, digits, signs and spaces, in the pairs on which the rows differ. */
static const char probe[] = "He's  I'LL we'Re camelCase HTTPServer x1 12345678 3.14 a_b `t` $+<=>^|~ (a)/b ;\n/c "
                            "!?\r\n\r\n  d\n\n \n e\t\tf  \n"
                            "\u00e9e\u0301 \u0928\u092e\u0938\u094d\u0924\u0947 \u10d0\u10d1 "
                            "\u4f60\u597d\uff0c\u4e16ab\u754c\u3002\u3053\u30ab "
                            "\uc548\ub155 \u041f\u0440\u0438 \u0663\u0664\u00b2 \U0001f999\u2026 .x 99a,b   7  ";

static bool has_name(const tn__pre_tokenizer *row, tn__text name) {
    for (const char *at = row->names; *at;) {
        size_t length = strcspn(at, " ");
        if (tn__same_text(name, (tn__text){at, length}))
            return true;
        at += length + (at[length] == ' ');
    }
    return false;
}

tn_status tn__find_pre_tokenizer(tn__text name, const tn__pre_tokenizer **found, tn_error *error) {
    for (*found = rows; *found < rows + TN__COUNT(rows); ++*found)
        if (has_name(*found, name))
            return TN_OK;
    return TN_FAIL(error, TN_ERROR_UNSUPPORTED,
                   "unknown pre-tokenizer \"%.*s\"; open the model's Hugging Face folder instead, "
                   "whose tokenizer.json spells it out",
                   TN__SHOWN(name));
}

tn_status tn__add_pre_tokenizer(tn__pipeline *pipeline, const tn__pre_tokenizer *row, tn_error *error) {
    for (size_t i = 0; i < TN__MAX_PATTERNS && row->patterns[i]; i++)
        TN_TRY(tn__pipeline_add_split(pipeline, row->patterns[i], TN__SPLIT_ISOLATED, error));
    if (!(row->flags & TN__MARKS_SPACES))
        return tn__pipeline_add_plain(pipeline, (tn__step){.kind = TN__STEP_SPELL_BYTES}, error);
    tn__step_source source = {.literal = tn__text_of(" "), .text = tn__text_of(TN__SPACE_MARK)};
    return tn__pipeline_add(pipeline, (tn__step){.kind = TN__STEP_REPLACE}, source, error);
}

/* TN_ERROR_NOT_FOUND if it splits otherwise. */
static tn_status compare_split(const tn__pre_tokenizer *row, const tn__buffer *expected) {
    tn__pipeline pipeline = {0};
    tn__buffer words = {0};
    tn_status status = tn__add_pre_tokenizer(&pipeline, row, NULL);
    if (status == TN_OK)
        status = tn__pipeline_rewrite(&pipeline, 0, tn__text_of(probe), " ", &words, NULL);
    if (status == TN_OK && !tn__same_text(tn__buffer_text(&words), tn__buffer_text(expected)))
        status = TN_ERROR_NOT_FOUND;
    tn__pipeline_free(&pipeline);
    free(words.data);
    return status;
}

tn_status tn__name_pre_tokenizer(const tn_tokenizer *tokenizer, const char *preferred,
                                 char name[TN__MAX_PRE_NAME]) {
    const tn__pipeline *pipeline = &tokenizer->pipeline;
    uint32_t first = pipeline->count;
    while (first && pipeline->steps[first - 1].kind != TN__STEP_ADDED)
        first--;
    tn__buffer words = {0};
    tn_status status = tn__pipeline_rewrite(pipeline, first, tn__text_of(probe), " ", &words, NULL);
    bool is_split = status == TN_OK;
    int best = 0;
    for (size_t i = 0; is_split && status != TN_ERROR_HOST_MEMORY && i < TN__COUNT(rows); i++) {
        const tn__pre_tokenizer *row = &rows[i];
        bool is_preferred = preferred && has_name(row, tn__text_of(preferred));
        int fit = 1 + is_preferred + 2 * (!(row->flags & TN__WHOLE_WORDS) == !tokenizer->bpe.whole_words);
        if (fit <= best || (status = compare_split(row, &words)) != TN_OK)
            continue;
        best = fit;
        const char *names = is_preferred ? preferred : row->names;
        snprintf(name, TN__MAX_PRE_NAME, "%.*s", (int)strcspn(names, " "), names);
    }
    free(words.data);
    return status == TN_ERROR_HOST_MEMORY ? status : best ? TN_OK : TN_ERROR_NOT_FOUND;
}
