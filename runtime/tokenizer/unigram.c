#include "tokenizer/unigram.h"

#include <math.h>

/* How far below the lowest score an unknown character lies, as in SentencePiece. */
#define UNKNOWN_PENALTY 10

/* The best way found to reach a byte of the word. */
typedef struct arrival {
    double score;
    tn_token token;  /* the last one, or TN_NO_TOKEN for an unknown character */
    uint32_t length; /* of that; 0 while there is no way */
} arrival;

static uint64_t extend_hash(uint64_t hash, char byte) {
    return (hash + (uint8_t)byte + 1) * 0x9E3779B97F4A7C15;
}

tn_status tn__unigram_init(tn__unigram *unigram, const tn__vocabulary *vocabulary, tn_error *error) {
    uint32_t bits = 10;
    while (bits < 30 && (size_t)1 << bits < 8 * vocabulary->spellings.bytes.length)
        bits++;
    *unigram = (tn__unigram){.vocabulary = vocabulary,
                             .scores = calloc(vocabulary->count, sizeof *unigram->scores),
                             .unknown_score = -UNKNOWN_PENALTY,
                             .beginnings = calloc((size_t)1 << (bits - 3), 1),
                             .hash_shift = 64 - bits};
    if (!unigram->scores || !unigram->beginnings)
        return TN_FAIL_MEMORY(error);
    for (tn_token token = 0; token < (tn_token)vocabulary->count; token++) {
        tn__text spelling = tn__string_at(&vocabulary->spellings, token);
        for (uint64_t i = 0, hash = 0; i < spelling.length; i++) {
            hash = extend_hash(hash, spelling.data[i]);
            unigram->beginnings[(hash >> unigram->hash_shift) / 8] |= 1U << (hash >> unigram->hash_shift) % 8;
        }
    }
    return TN_OK;
}

void tn__unigram_set_score(tn__unigram *unigram, tn_token token, double score) {
    unigram->scores[token] = score;
    unigram->unknown_score = fmin(unigram->unknown_score, score - UNKNOWN_PENALTY);
}

void tn__unigram_free(tn__unigram *unigram) {
    free(unigram->scores);
    free(unigram->beginnings);
}

static void offer(arrival *from, size_t length, tn_token token, double score) {
    if (!from[length].length || from->score + score > from[length].score)
        from[length] = (arrival){from->score + score, token, (uint32_t)length};
}

/* Offers each token that `rest` begins with. Its first character has `first_length` bytes. */
static void offer_tokens(const tn__unigram *unigram, tn__text rest, size_t first_length, arrival *from) {
    bool covers_first = false;
    for (uint64_t length = 1, hash = 0; length <= rest.length && length <= TN__MAX_SPELLING; length++) {
        hash = extend_hash(hash, rest.data[length - 1]);
        if (!(unigram->beginnings[(hash >> unigram->hash_shift) / 8] >> (hash >> unigram->hash_shift) % 8 & 1))
            break;
        tn_token token = length < first_length
                             ? TN_NO_TOKEN
                             : tn__vocabulary_find(unigram->vocabulary, tn__slice(rest, 0, length));
        if (token != TN_NO_TOKEN && !(unigram->vocabulary->traits[token] & TN__TOKEN_CONTROL)) {
            offer(from, length, token, unigram->scores[token]);
            covers_first |= length == first_length;
        }
    }
    if (!covers_first)
        offer(from, first_length, TN_NO_TOKEN, unigram->unknown_score);
}

/* Writes the tokens for a run of unknown characters so that they end at `end`, and gives where they begin. */
static tn_token *put_unknown(const tn__unigram *unigram, tn__text run, tn_token *end) {
    tn_token *start = end - run.length;
    for (size_t i = 0; i < run.length; i++) {
        start[i] = unigram->vocabulary->byte_tokens[(uint8_t)run.data[i]];
        if (start[i] == TN_NO_TOKEN) {
            end[-1] = unigram->unknown;
            return end - (unigram->unknown != TN_NO_TOKEN);
        }
    }
    return start;
}

bool tn__unigram_encode(const tn__unigram *unigram, tn__text word, tn__buffer *scratch, tn__buffer *tokens) {
    arrival *best = tn__buffer_reserve(scratch, (word.length + 1) * sizeof *best);
    tn_token *room = tn__buffer_reserve(tokens, word.length * sizeof *room);
    if (!best || !room)
        return false;
    memset(best, 0, (word.length + 1) * sizeof *best);
    for (size_t start = 0, end = 0; start < word.length; start = end) {
        tn__next_character(word, &end);
        offer_tokens(unigram, tn__slice(word, start, word.length), end - start, best + start);
    }
    tn_token *first = room + word.length;
    for (size_t end = word.length, start = end; end; end = start) {
        while (start && best[start].token == TN_NO_TOKEN)
            start -= best[start].length;
        if (start < end) {
            first = put_unknown(unigram, tn__slice(word, start, end), first);
        } else {
            *--first = best[end].token;
            start -= best[end].length;
        }
    }
    size_t bytes = (size_t)(room + word.length - first) * sizeof *room;
    memmove(room, first, bytes);
    tokens->length += bytes;
    return true;
}
