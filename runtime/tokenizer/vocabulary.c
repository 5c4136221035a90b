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

static uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9E3779B97F4A7C15;
    return hash ^ hash >> 32;
}

/* Overlapping reads cover a spelling in a step or two. A loop over its bytes would end in a wrong prediction. */
static uint32_t hash_text(tn__text text) {
    const uint8_t *bytes = (const uint8_t *)text.data;
    size_t length = text.length;
    uint64_t hash = mix(0, length);
    if (length < 4)
        return length ? (uint32_t)mix(hash, bytes[0] | bytes[length / 2] << 8 | bytes[length - 1] << 16) : 0;
    for (size_t at = 0; at < length; at += 8) {
        uint32_t low = 0, high = 0;
        memcpy(&low, bytes + (at + 4 < length ? at : length - 4), 4);
        memcpy(&high, bytes + (at + 8 < length ? at + 4 : length - 4), 4);
        hash = mix(hash, (uint64_t)high << 32 | low);
    }
    return (uint32_t)mix(hash, 0);
}

/* The slot that holds the spelling, or the free one where it belongs. */
static tn_token *find_slot(const tn__vocabulary *vocabulary, tn__text spelling, uint32_t hash) {
    for (uint32_t index = hash;; index++) {
        tn_token *slot = &vocabulary->slots[index & vocabulary->slot_mask];
        if (*slot == TN_NO_TOKEN)
            return slot;
        tn__text held = tn__string_at(&vocabulary->spellings, *slot);
        if (tn__same_text(held, spelling))
            return slot;
    }
}

tn_token tn__vocabulary_find(const tn__vocabulary *vocabulary, tn__text spelling) {
    return spelling.length > TN__MAX_SPELLING ? TN_NO_TOKEN : *find_slot(vocabulary, spelling, hash_text(spelling));
}

void tn__vocabulary_find_batch(const tn__vocabulary *vocabulary, const tn__text *spellings, size_t count,
                               tn_token *tokens) {
    uint32_t hashes[TN__FIND_BATCH];
    for (size_t i = 0; i < count; i++) {
        hashes[i] = hash_text(spellings[i]);
        __builtin_prefetch(&vocabulary->slots[hashes[i] & vocabulary->slot_mask]);
    }
    for (size_t i = 0; i < count; i++) {
        tn_token first = vocabulary->slots[hashes[i] & vocabulary->slot_mask];
        __builtin_prefetch(tn__string_at(&vocabulary->spellings, first == TN_NO_TOKEN ? 0 : first).data);
    }
    for (size_t i = 0; i < count; i++)
        tokens[i] = *find_slot(vocabulary, spellings[i], hashes[i]);
}

static int hex_value(char digit) {
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    return digit >= 'A' && digit <= 'F' ? digit - 'A' + 10 : -1;
}

static bool parse_byte_token(tn__text spelling, uint8_t *byte) {
    if (spelling.length != 6 || !tn__starts_with(spelling, tn__text_of("<0x")) || spelling.data[5] != '>')
        return false;
    int high = hex_value(spelling.data[3]), low = hex_value(spelling.data[4]);
    *byte = (uint8_t)(high * 16 + low);
    return high >= 0 && low >= 0;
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
    } else if (traits && *alphabet->continuation) {
        tn__text mark = tn__text_of(alphabet->continuation);
        bool continues = tn__starts_with(spelling, mark);
        tn__buffer_append(texts, " ", !continues);
        tn__buffer_append_text(texts, tn__slice(spelling, continues ? mark.length : 0, spelling.length));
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
    if ((traits & TN__TOKEN_IN_MODEL) && spelling.length) {
        tn_token *slot = find_slot(vocabulary, spelling, hash_text(spelling));
        if (*slot != TN_NO_TOKEN)
            vocabulary->traits[*slot] &= ~TN__TOKEN_IN_MODEL;
        *slot = token;
    }
    return TN_OK;
}
