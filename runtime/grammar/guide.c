#include "grammar/guide.h"

#include "grammar/grammar.h"
#include "grammar/machine.h"
#include "tokenizer/tokenizer.h"

enum {
    KEPT_MASKS = 16,
    SHORT_WALK = 2048, /* nodes of the trie that are entered before a mask that is not needed is given up */
    PATIENCE = 12,     /* a place that comes up this often, as inside a string, gets its mask all the same */
};

/* The bytes of a character that has begun. Only tokens that a grammar names need it: its bytes are always UTF-8. */
typedef struct partial {
    uint8_t left, low, high; /* how many are to come, and the range of the next */
} partial;

struct tn__guide {
    const tn_grammar *grammar;
    const tn__vocabulary *vocabulary;
    tn__machine machine;
    uint32_t place;
    partial character;
    bool has_ended;
    uint32_t word_count, next_mask;
    uint32_t mask_places[KEPT_MASKS]; /* TN__DEAD for none */
    uint32_t path[TN__MAX_SPELLING + 1];
    uint64_t masks[];
};

tn__guide *tn__guide_create(const tn_grammar *grammar, uint32_t vocabulary_size) {
    const tn__vocabulary *vocabulary = &grammar->tokenizer->vocabulary;
    uint32_t word_count = (vocabulary_size > vocabulary->count ? vocabulary_size : vocabulary->count) / 64 + 1;
    tn__guide *guide = calloc(1, sizeof *guide + (size_t)KEPT_MASKS * word_count * sizeof *guide->masks);
    if (!guide)
        return NULL;
    guide->grammar = grammar;
    guide->vocabulary = vocabulary;
    guide->word_count = word_count;
    guide->place = tn__machine_init(&guide->machine, &grammar->rules, grammar->root);
    if (guide->machine.status != TN_ERROR_HOST_MEMORY)
        return guide;
    tn__guide_destroy(guide);
    return NULL;
}

void tn__guide_destroy(tn__guide *guide) {
    if (guide)
        tn__machine_free(&guide->machine);
    free(guide);
}

static bool continue_characters(partial *character, tn__text text) {
    for (size_t i = 0; i < text.length; i++) {
        uint8_t byte = (uint8_t)text.data[i];
        if (character->left ? byte < character->low || byte > character->high
                            : byte >= 0x80 && (byte < 0xC2 || byte > 0xF4))
            return false;
        uint8_t left = character->left ? character->left - 1 : (byte >= 0xC2) + (byte >= 0xE0) + (byte >= 0xF0);
        *character = (partial){left,
                               byte == 0xE0   ? 0xA0
                               : byte == 0xF0 ? 0x90
                                              : 0x80,
                               byte == 0xED   ? 0x9F
                               : byte == 0xF4 ? 0x8F
                                              : 0xBF};
    }
    return true;
}

static uint32_t after_bytes(tn__guide *self, tn__text text, uint8_t traits) {
    tn__machine *machine = &self->machine;
    tn__reach reach = traits & TN__TOKEN_END       ? TN__OF_END
                      : traits & TN__TOKEN_CONTROL ? TN__OF_CONTROL
                                                   : TN__OF_TEXT;
    uint32_t place = text.length ? self->place : TN__DEAD;
    for (size_t i = 0; i < text.length && place != TN__DEAD; i++) {
        uint8_t byte = (uint8_t)text.data[i];
        if (reach == TN__OF_TEXT)
            place = tn__machine_next(machine, place, byte);
        else if (tn__place_at(machine, place)->takes_control &&
                 tn__place_at(machine, place)->next[byte] != TN__DEAD)
            place = tn__machine_step(machine, place, TN__BYTES, byte, reach, TN__DEAD);
        else
            place = TN__DEAD;
    }
    return place;
}

static uint32_t after_token(tn__guide *self, tn_token token) {
    tn__machine *machine = &self->machine;
    tn__text text = tn__string_at(&self->vocabulary->texts, token);
    uint32_t place = after_bytes(self, text, self->vocabulary->traits[token]);
    if (!self->grammar->names_tokens)
        return place;
    partial character = self->character;
    if (!continue_characters(&character, text))
        return TN__DEAD;
    if (!tn__place_at(machine, self->place)->takes_tokens || !self->vocabulary->traits[token])
        return place;
    /* A token that stops inside a character needs a choice of tokens after it. */
    uint32_t joined = tn__machine_step(machine, self->place, TN__TOKENS, (uint32_t)token, TN__OF_TEXT, place);
    return character.left && !tn__place_at(machine, joined)->takes_token_ranges ? place : joined;
}

bool tn__guide_is_complete(const tn__guide *guide) {
    return guide->has_ended || (tn__place_at(&guide->machine, guide->place)->is_complete && !guide->character.left);
}

bool tn__guide_allows(tn__guide *guide, tn_token token) {
    if ((uint32_t)token >= guide->vocabulary->count)
        return false;
    bool is_end = guide->vocabulary->traits[token] & TN__TOKEN_END;
    if (is_end && tn__guide_is_complete(guide))
        return true;
    uint32_t place = after_token(guide, token);
    return is_end ? tn__place_at(&guide->machine, place)->is_complete : place != TN__DEAD;
}

static void allow(uint64_t *mask, tn_token token) {
    mask[token / 64] |= (uint64_t)1 << token % 64;
}

/* False if it would enter more than `budget` nodes. */
static bool walk_trie(tn__guide *self, uint64_t *mask, uint32_t budget) {
    const tn__trie *trie = self->grammar->trie;
    self->path[0] = self->place;
    for (uint32_t i = 0; i < trie->node_count;) {
        const tn__trie_node *node = &trie->nodes[i];
        uint32_t place = tn__machine_next(&self->machine, self->path[node->depth], node->byte);
        if (place == TN__DEAD) {
            i = node->skip;
            continue;
        }
        if (!budget--)
            return false;
        self->path[node->depth + 1] = place;
        if (node->token != TN_NO_TOKEN)
            allow(mask, node->token);
        i++;
    }
    for (uint32_t i = 0; i < trie->special_count; i++)
        if (tn__guide_allows(self, trie->specials[i]))
            allow(mask, trie->specials[i]);
    return true;
}

const uint64_t *tn__guide_mask(tn__guide *guide, bool needed) {
    bool is_plain = !guide->grammar->names_tokens || !guide->character.left;
    for (uint32_t i = 0; is_plain && guide->place != TN__DEAD && i < KEPT_MASKS; i++)
        if (guide->mask_places[i] == guide->place)
            return guide->masks + (size_t)i * guide->word_count;
    tn__place *place = tn__place_at(&guide->machine, guide->place);
    bool can_walk = is_plain && !place->takes_tokens;
    needed |= is_plain && ++place->visits >= PATIENCE;
    if (!needed && !can_walk)
        return NULL;
    uint64_t *mask = guide->masks + (size_t)guide->next_mask * guide->word_count;
    guide->mask_places[guide->next_mask] = TN__DEAD;
    memset(mask, 0, guide->word_count * sizeof *mask);
    if (can_walk && !walk_trie(guide, mask, needed ? UINT32_MAX : SHORT_WALK))
        return NULL;
    for (tn_token token = 0; !can_walk && token < (tn_token)guide->vocabulary->count; token++)
        if (tn__guide_allows(guide, token))
            allow(mask, token);
    tn__place_at(&guide->machine, guide->place)->visits = 0;
    guide->mask_places[guide->next_mask] = is_plain ? guide->place : TN__DEAD;
    guide->next_mask = (guide->next_mask + 1) % KEPT_MASKS;
    return mask;
}

tn_status tn__guide_status(const tn__guide *guide, tn_error *error) {
    if (guide->machine.status == TN_ERROR_UNSUPPORTED)
        return TN_FAIL(error, TN_ERROR_UNSUPPORTED,
                       "the grammar has too many ways to read the reply so far; "
                       "make it less ambiguous");
    return guide->machine.status == TN_OK ? TN_OK : TN_FAIL_MEMORY(error);
}

void tn__guide_advance(tn__guide *guide, tn_token token) {
    guide->has_ended = guide->vocabulary->traits[token] & TN__TOKEN_END;
    guide->place = guide->has_ended ? TN__DEAD : after_token(guide, token);
    continue_characters(&guide->character, tn__string_at(&guide->vocabulary->texts, token));
    if (tn__machine_tidy(&guide->machine, &guide->place))
        memset(guide->mask_places, 0, sizeof guide->mask_places);
}
