/* Builds the table of merges. */
#include "tokenizer/bpe.h"

#include <inttypes.h>

tn_status tn__bpe_init(tn__bpe *bpe, const tn__vocabulary *vocabulary, uint64_t merge_count, tn_error *error) {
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

void tn__bpe_flush(tn__bpe *bpe) {
    for (const tn__merge *merge = bpe->waiting; merge < bpe->waiting + bpe->waiting_count; merge++)
        *tn__bpe_slot(bpe, merge->left, merge->right) = *merge;
    bpe->waiting_count = 0;
}

static void insert(tn__bpe *bpe, tn__merge merge) {
    /* Only the search for added tokens may turn a spelling into a control token. */
    if (bpe->vocabulary->traits[merge.result] & TN__TOKEN_CONTROL)
        return;
    tn__text left = tn__string_at(&bpe->vocabulary->spellings, merge.left);
    uint8_t last = (uint8_t)left.data[left.length - 1];
    uint8_t first = (uint8_t)tn__string_at(&bpe->vocabulary->spellings, merge.right).data[0];
    bpe->joins[last][first / 8] |= 1U << first % 8;
    __builtin_prefetch(tn__bpe_home(bpe, merge.left, merge.right));
    bpe->waiting[bpe->waiting_count++] = merge;
    if (bpe->waiting_count == TN__COUNT(bpe->waiting))
        tn__bpe_flush(bpe);
}

/* Files list merges in the order of their results, so the latest result or the next saves most searches. */
static tn_token find_result(const tn__bpe *bpe, tn__text spelling) {
    const tn__vocabulary *vocabulary = bpe->vocabulary;
    for (tn_token token = bpe->latest_result; token <= bpe->latest_result + 1; token++)
        if (token < (tn_token)vocabulary->count && (vocabulary->traits[token] & TN__TOKEN_IN_MODEL) &&
            tn__same_text(tn__string_at(&vocabulary->spellings, token), spelling))
            return token;
    return tn__vocabulary_find(vocabulary, spelling);
}

tn_status tn__bpe_add_pair(tn__bpe *bpe, uint32_t rank, tn__text left, tn__text right, tn_error *error) {
    tn__merge merge = {tn__vocabulary_find(bpe->vocabulary, left), tn__vocabulary_find(bpe->vocabulary, right),
                       TN_NO_TOKEN, rank};
    char joined[2 * TN__MAX_SPELLING];
    tn__text missing = merge.left == TN_NO_TOKEN ? left : right;
    if (merge.left != TN_NO_TOKEN && merge.right != TN_NO_TOKEN) {
        memcpy(joined, left.data, left.length);
        memcpy(joined + left.length, right.data, right.length);
        missing = (tn__text){joined, left.length + right.length};
        merge.result = find_result(bpe, missing);
    }
    if (merge.result == TN_NO_TOKEN)
        return TN_FAIL(error, TN_ERROR_FORMAT, "merge %u needs the token \"%.*s\", which is not in the vocabulary",
                       rank, TN__SHOWN(missing));
    bpe->latest_result = merge.result;
    insert(bpe, merge);
    return TN_OK;
}

tn_status tn__bpe_add_line(tn__bpe *bpe, uint32_t rank, tn__text line, tn_error *error) {
    const char *space = line.length > 1 ? memchr(line.data + 1, ' ', line.length - 1) : NULL;
    if (!space)
        return TN_FAIL(error, TN_ERROR_FORMAT, "merge %u, \"%.*s\", is not two tokens with a space between", rank,
                       TN__SHOWN(line));
    size_t cut = (size_t)(space - line.data);
    return tn__bpe_add_pair(bpe, rank, tn__slice(line, 0, cut), tn__slice(line, cut + 1, line.length), error);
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
    tn_status status = merges.failed ? TN_FAIL_MEMORY(error) : tn__bpe_init(bpe, vocabulary, count, error);
    for (size_t i = 0; status == TN_OK && i < count; i++)
        insert(bpe, ((const tn__merge *)merges.data)[i]);
    tn__bpe_flush(bpe);
    free(merges.data);
    return status;
}
