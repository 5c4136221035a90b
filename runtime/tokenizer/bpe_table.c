/* Builds the table of merges. */
#include "tokenizer/bpe.h"

#include <inttypes.h>

enum { MERGE_BATCH = TN__FIND_BATCH / 2, FETCHED_AHEAD = 16 };

static tn_status init_table(tn__bpe *bpe, const tn__vocabulary *vocabulary, uint64_t merge_count, tn_error *error) {
    if (merge_count > TN__MAX_MERGES)
        return TN_FAIL(error, TN_ERROR_FORMAT, "the vocabulary has %" PRIu64 " merges; the limit is %d",
                       merge_count, TN__MAX_MERGES);
    bpe->vocabulary = vocabulary;
    bpe->slot_count = (uint32_t)(merge_count + merge_count / 2 + 4096);
    bpe->slots = malloc(bpe->slot_count * sizeof *bpe->slots);
    if (!bpe->slots)
        return TN_FAIL_MEMORY(error);
    memset(bpe->slots, 0xFF, bpe->slot_count * sizeof *bpe->slots);
    for (size_t code = 0; code < TN__COUNT(bpe->character_tokens); code++) {
        char one[] = {(char)code}, two[] = {(char)(0xC0 | code >> 6), (char)(0x80 | (code & 0x3F))};
        tn__text spelling = code < 0x80 ? (tn__text){one, 1} : (tn__text){two, 2};
        bpe->character_tokens[code] = tn__vocabulary_find(vocabulary, spelling);
    }
    return TN_OK;
}

void tn__bpe_free(tn__bpe *bpe) {
    free(bpe->slots);
}

static void insert(tn__bpe *bpe, tn__merge merge) {
    /* Only the search for added tokens may turn a spelling into a control token. */
    if (bpe->vocabulary->traits[merge.result] & TN__TOKEN_CONTROL)
        return;
    tn__text left = tn__string_at(&bpe->vocabulary->spellings, merge.left);
    uint8_t last = (uint8_t)left.data[left.length - 1];
    uint8_t first = (uint8_t)tn__string_at(&bpe->vocabulary->spellings, merge.right).data[0];
    bpe->joins[last][first / 8] |= 1U << first % 8;
    *tn__bpe_slot(bpe, merge.left, merge.right) = merge;
}

/* Files list merges in the order of their results, so trying the latest and the next saves most searches. */
static tn_token find_result(const tn__vocabulary *vocabulary, tn__text spelling, tn_token latest) {
    for (tn_token token = latest; token <= latest + 1 && token < (tn_token)vocabulary->count; token++)
        if ((vocabulary->traits[token] & TN__TOKEN_IN_MODEL) &&
            tn__same_text(tn__string_at(&vocabulary->spellings, token), spelling))
            return token;
    return tn__vocabulary_find(vocabulary, spelling);
}

/* Takes a merge whose result is still that of the one before, and gives it its own. */
static tn_status resolve(const tn__vocabulary *vocabulary, const tn__text pair[2], tn__merge *merge,
                         tn_error *error) {
    char joined[2 * TN__MAX_SPELLING];
    tn__text missing = pair[merge->left != TN_NO_TOKEN];
    if (merge->left != TN_NO_TOKEN && merge->right != TN_NO_TOKEN) {
        memcpy(joined, pair[0].data, pair[0].length);
        memcpy(joined + pair[0].length, pair[1].data, pair[1].length);
        missing = (tn__text){joined, pair[0].length + pair[1].length};
        merge->result = find_result(vocabulary, missing, merge->result);
        if (merge->result != TN_NO_TOKEN)
            return TN_OK;
    }
    return TN_FAIL(error, TN_ERROR_FORMAT, "merge %u needs the token \"%.*s\", which is not in the vocabulary",
                   merge->rank, TN__SHOWN(missing));
}

/* Most of the time goes on cache misses, which a batch lets overlap. */
tn_status tn__bpe_init_listed(tn__bpe *bpe, const tn__vocabulary *vocabulary, uint64_t merge_count,
                              tn__merge_reader read, void *source, tn_error *error) {
    TN_TRY(init_table(bpe, vocabulary, merge_count, error));
    tn__merge merge = {0};
    for (uint32_t first = 0; first < merge_count; first += MERGE_BATCH) {
        uint32_t count = merge_count - first < MERGE_BATCH ? (uint32_t)merge_count - first : MERGE_BATCH;
        tn__text spellings[2 * MERGE_BATCH];
        tn_token tokens[2 * MERGE_BATCH];
        for (uint32_t i = 0; i < count; i++)
            TN_TRY(read(source, first + i, &spellings[2 * i], error));
        tn__vocabulary_find_batch(vocabulary, spellings, 2 * count, tokens);
        for (uint32_t i = 0; i < count; i++)
            __builtin_prefetch(tn__bpe_home(bpe, tokens[2 * i], tokens[2 * i + 1]));
        for (uint32_t i = 0; i < count; i++) {
            merge = (tn__merge){tokens[2 * i], tokens[2 * i + 1], merge.result, first + i};
            TN_TRY(resolve(vocabulary, &spellings[2 * i], &merge, error));
            insert(bpe, merge);
        }
    }
    return TN_OK;
}

tn_status tn__split_merge(tn__text line, uint32_t rank, tn__text pair[2], tn_error *error) {
    const char *space = line.length > 1 ? memchr(line.data + 1, ' ', line.length - 1) : NULL;
    if (!space)
        return TN_FAIL(error, TN_ERROR_FORMAT, "merge %u, \"%.*s\", is not two tokens with a space between", rank,
                       TN__SHOWN(line));
    size_t cut = (size_t)(space - line.data);
    pair[0] = tn__slice(line, 0, cut);
    pair[1] = tn__slice(line, cut + 1, line.length);
    return TN_OK;
}

/* Falls as the score rises, and is equal for equal scores. Only a NaN would give TN__NO_RANK. */
static uint32_t rank_of_score(float score) {
    uint32_t bits = 0;
    if (score != 0) /* -0 ranks as 0 */
        memcpy(&bits, &score, sizeof bits);
    return bits >> 31 ? bits : 0x7FFFFFFF - bits;
}

static bool is_piece(const tn__vocabulary *vocabulary, tn_token token) {
    return token != TN_NO_TOKEN &&
           (vocabulary->traits[token] & (TN__TOKEN_IN_MODEL | TN__TOKEN_BYTE)) == TN__TOKEN_IN_MODEL;
}

/* Appends a merge for each way to cut the token into two others. */
static void list_cuts(const tn__vocabulary *vocabulary, tn_token token, uint32_t rank, tn__buffer *merges) {
    tn__text spelling = tn__string_at(&vocabulary->spellings, token);
    for (size_t cut = 1; cut < spelling.length; cut++) {
        if ((spelling.data[cut] & 0xC0) == 0x80)
            continue;
        tn__merge merge = {tn__vocabulary_find(vocabulary, tn__slice(spelling, 0, cut)), TN_NO_TOKEN, token, rank};
        if (is_piece(vocabulary, merge.left))
            merge.right = tn__vocabulary_find(vocabulary, tn__slice(spelling, cut, spelling.length));
        if (is_piece(vocabulary, merge.right))
            tn__buffer_append(merges, &merge, sizeof merge);
    }
}

tn_status tn__bpe_init_scored(tn__bpe *bpe, const tn__vocabulary *vocabulary, const float *scores,
                              tn_error *error) {
    tn__buffer merges = {0};
    size_t count = 0;
    for (tn_token token = 0; token < (tn_token)vocabulary->count && count <= TN__MAX_MERGES; token++) {
        if (is_piece(vocabulary, token))
            list_cuts(vocabulary, token, rank_of_score(scores[token]), &merges);
        count = merges.length / sizeof(tn__merge);
    }
    tn_status status = merges.failed ? TN_FAIL_MEMORY(error) : init_table(bpe, vocabulary, count, error);
    const tn__merge *listed = (const tn__merge *)merges.data;
    for (size_t i = 0; status == TN_OK && i < count; i++) {
        if (i + FETCHED_AHEAD < count)
            __builtin_prefetch(tn__bpe_home(bpe, listed[i + FETCHED_AHEAD].left, listed[i + FETCHED_AHEAD].right));
        insert(bpe, listed[i]);
    }
    free(merges.data);
    return status;
}
