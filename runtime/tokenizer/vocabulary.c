#include "tokenizer/vocabulary.h"

#include <inttypes.h>

#include "tokenizer/unicode.h"

enum { MAX_TOTAL_BYTES = 1 << 30 };

static bool init_list(tn__string_list *list, uint64_t capacity) {
    list->offsets = calloc(capacity + 1, sizeof *list->offsets);
    return list->offsets && tn__buffer_reserve(&list->bytes, 10 * capacity);
}

tn_status tn__vocabulary_init(tn__vocabulary *vocabulary, tn__alphabet alphabet, uint64_t capacity,
                              tn_error *error) {
    if (capacity == 0)
        return TN_FAIL(error, TN_ERROR_FORMAT, "the vocabulary is empty");
    if (capacity > TN__MAX_TOKENS)
        return TN_FAIL(error, TN_ERROR_FORMAT, "the vocabulary has %" PRIu64 " tokens; the limit is %d", capacity,
                       TN__MAX_TOKENS);
    uint32_t slot_count = 4;
    while (slot_count < 2 * capacity)
        slot_count *= 2;
    vocabulary->alphabet = alphabet;
    vocabulary->slot_mask = slot_count - 1;
    vocabulary->slots = malloc(slot_count * sizeof *vocabulary->slots);
    vocabulary->traits = malloc(capacity);
    if (!vocabulary->slots || !vocabulary->traits || !init_list(&vocabulary->spellings, capacity) ||
        !init_list(&vocabulary->texts, capacity))
        return TN_FAIL_MEMORY(error);
    for (uint32_t i = 0; i < slot_count; i++)
        vocabulary->slots[i] = TN_NO_TOKEN;
    for (size_t i = 0; i < TN__COUNT(vocabulary->byte_tokens); i++)
        vocabulary->byte_tokens[i] = TN_NO_TOKEN;
    return TN_OK;
}

void tn__vocabulary_free(tn__vocabulary *vocabulary) {
    free(vocabulary->traits);
    free(vocabulary->spellings.bytes.data);
    free(vocabulary->spellings.offsets);
    free(vocabulary->texts.bytes.data);
    free(vocabulary->texts.offsets);
    free(vocabulary->slots);
}

/* FNV-1a, folded so that the low bits depend on all the others. */
static uint32_t hash_text(tn__text text) {
    uint64_t hash = 0xCBF29CE484222325;
    for (size_t i = 0; i < text.length; i++)
        hash = (hash ^ (uint8_t)text.data[i]) * 0x100000001B3;
    return (uint32_t)(hash ^ hash >> 32);
}

/* The slot that holds the spelling, or the free one where it belongs. */
static tn_token *find_slot(const tn__vocabulary *vocabulary, tn__text spelling) {
    for (uint32_t index = hash_text(spelling);; index++) {
        tn_token *slot = &vocabulary->slots[index & vocabulary->slot_mask];
        if (*slot == TN_NO_TOKEN)
            return slot;
        tn__text held = tn__string_at(&vocabulary->spellings, *slot);
        if (held.length == spelling.length && tn__starts_with(held, spelling))
            return slot;
    }
}

tn_token tn__vocabulary_find(const tn__vocabulary *vocabulary, tn__text spelling) {
    return spelling.length > TN__MAX_SPELLING ? TN_NO_TOKEN : *find_slot(vocabulary, spelling);
}

static bool parse_byte_token(tn__text spelling, uint8_t *byte) {
    static const char digits[] = "0123456789ABCDEF";
    if (spelling.length != 6 || !tn__starts_with(spelling, tn__text_of("<0x")) || spelling.data[5] != '>')
        return false;
    const char *high = memchr(digits, spelling.data[3], 16), *low = memchr(digits, spelling.data[4], 16);
    if (!high || !low)
        return false;
    *byte = (uint8_t)((high - digits) << 4 | (low - digits));
    return true;
}

static void append_with_spaces(tn__buffer *out, tn__text spelling, tn__text mark) {
    const char *found = NULL;
    while (mark.length && (found = memmem(spelling.data, spelling.length, mark.data, mark.length))) {
        size_t before = (size_t)(found - spelling.data);
        tn__buffer_append(out, spelling.data, before);
        tn__buffer_append(out, " ", 1);
        spelling = tn__slice(spelling, before + mark.length, spelling.length);
    }
    tn__buffer_append_text(out, spelling);
}

tn_status tn__vocabulary_append(tn__vocabulary *vocabulary, tn__text spelling, uint8_t traits, tn_error *error) {
    const tn__alphabet *alphabet = &vocabulary->alphabet;
    tn__buffer *spellings = &vocabulary->spellings.bytes, *texts = &vocabulary->texts.bytes;
    tn_token token = (tn_token)vocabulary->count;
    if (spelling.length > TN__MAX_SPELLING)
        return TN_FAIL(error, TN_ERROR_FORMAT, "token %d is %zu bytes long; the limit is %d", token,
                       spelling.length, TN__MAX_SPELLING);
    if (spellings->length + spelling.length > MAX_TOTAL_BYTES)
        return TN_FAIL(error, TN_ERROR_FORMAT, "the tokens together pass the limit of %d bytes", MAX_TOTAL_BYTES);

    uint8_t byte = 0;
    if (traits & TN__TOKEN_LITERAL) {
        tn__buffer_append_text(texts, spelling);
    } else if (traits && alphabet->byte_tokens && parse_byte_token(spelling, &byte)) {
        traits |= TN__TOKEN_BYTE;
        vocabulary->byte_tokens[byte] = token;
        tn__buffer_append(texts, &byte, 1);
    } else if (traits && !(alphabet->byte_level && tn__unspell_bytes(spelling, texts))) {
        append_with_spaces(texts, spelling, tn__text_of(alphabet->space_mark));
    }
    tn__buffer_append_text(spellings, spelling);
    if (spellings->failed || texts->failed)
        return TN_FAIL_MEMORY(error);

    vocabulary->traits[token] = traits;
    vocabulary->spellings.offsets[token + 1] = (uint32_t)spellings->length;
    vocabulary->texts.offsets[token + 1] = (uint32_t)texts->length;
    vocabulary->count++;
    if ((traits & TN__TOKEN_IN_MODEL) && spelling.length)
        *find_slot(vocabulary, spelling) = token;
    return TN_OK;
}
