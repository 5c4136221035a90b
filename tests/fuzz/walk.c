/* A random way through a grammar. The mask and the answers for single tokens must agree all along it. */
#include "formats/buffer.h"
#include "fuzz.h"
#include "grammar/guide.h"

enum { MOST_STEPS = 32, ASKED_AT_RANDOM = 3 };

static bool is_set(const uint64_t *mask, tn_token token) {
    return mask[token / 64] >> token % 64 & 1;
}

/* Leans to what closes things, so that many replies end. */
static tn_token pick(const uint64_t *mask, const tn_token *closers, size_t closer_count, uint32_t size,
                     uint64_t *random) {
    for (size_t i = 0; i < closer_count; i++)
        if (is_set(mask, closers[i]) && next_random(random) % 3 == 0)
            return closers[i];
    for (uint32_t i = 0, first = next_random(random); i < size; i++)
        if (is_set(mask, (tn_token)((first + i) % size)))
            return (tn_token)((first + i) % size);
    return TN_NO_TOKEN;
}

static void check_agreement(tn__guide *guide, const uint64_t *mask, tn_token token) {
    bool masked = is_set(mask, token), alone = tn__guide_allows(guide, token);
    REQUIRE(masked == alone || tn__guide_status(guide, NULL) != TN_OK);
}

void walk_grammar(const tn_grammar *grammar, uint64_t seed, bool gives_json) {
    static tn_token *closers;
    static size_t closer_count;
    const tn_tokenizer *tokenizer = usual_tokenizer();
    uint32_t size = tn_tokenizer_size(tokenizer);
    if (!closers)
        MUST(tn_tokenize(tokenizer, "\"]}</s>", 7, TN_TOKENIZE_PARSE_SPECIAL, &closers, &closer_count, &said));
    tn__guide *guide = tn__guide_create(grammar, size);
    tn__buffer reply = {0};
    REQUIRE(guide);
    for (int step = 0; step < MOST_STEPS; step++) {
        const uint64_t *mask = tn__guide_mask(guide, true);
        if (!TAKES(tn__guide_status(guide, &said)))
            break;
        tn_token token = pick(mask, closers, closer_count, size, &seed);
        /* Only a grammar that names tokens can ask for what the vocabulary lacks. */
        REQUIRE(token != TN_NO_TOKEN || !gives_json);
        if (token == TN_NO_TOKEN)
            break;
        check_agreement(guide, mask, token);
        for (int i = 0; i < ASKED_AT_RANDOM; i++)
            check_agreement(guide, mask, (tn_token)(next_random(&seed) % size));
        if (tn_token_is_end(tokenizer, token)) {
            if (gives_json && !is_json(reply.data, reply.length))
                broken(__FILE__, __LINE__, "a schema's reply is JSON", reply.data ? reply.data : "");
            break;
        }
        size_t length;
        const char *text = tn_token_text(tokenizer, token, &length);
        tn__buffer_append(&reply, text, length);
        tn__guide_advance(guide, token);
    }
    free(reply.data);
    tn__guide_destroy(guide);
}
