/* Turns one word into tokens. The symbols merge in place, at the end of the output. */
#include "tokenizer/bpe.h"

enum { SHORT_WORD = 24, BLOCK = 16 };

/* Returns how many symbols are left. */
static size_t merge_short(const tn__bpe *bpe, tn_token *symbols, size_t count) {
    const tn__merge *merges[SHORT_WORD];
    for (size_t i = 0; i + 1 < count; i++)
        merges[i] = tn__bpe_slot(bpe, symbols[i], symbols[i + 1]);
    while (count > 1) {
        size_t best = 0;
        uint32_t best_rank = TN__NO_RANK;
        for (size_t i = 0; i + 1 < count; i++) {
            if (merges[i]->rank < best_rank) {
                best = i;
                best_rank = merges[i]->rank;
            }
        }
        if (best_rank == TN__NO_RANK)
            break;
        symbols[best] = merges[best]->result;
        count--;
        for (size_t i = best + 1; i < count; i++) {
            symbols[i] = symbols[i + 1];
            if (i + 1 < count)
                merges[i] = merges[i + 1];
        }
        if (best > 0)
            merges[best - 1] = tn__bpe_slot(bpe, symbols[best - 1], symbols[best]);
        if (best + 1 < count)
            merges[best] = tn__bpe_slot(bpe, symbols[best], symbols[best + 1]);
    }
    return count;
}

/* A long word merges in O(n log n) time, with about five bytes a symbol besides the symbols themselves.
 *
 *   symbols  [ A | -4 | dead | -4 | B | C | -2 ]   A merged symbol stays in its first cell. Its second and last
 *                                                 hold minus its width, for stepping over it from either side.
 *   ranks    [ AB | -  |  -   | -  | BC | - | - ]  The rank of merging with the next symbol, in blocks of BLOCK.
 *   tree     node i is the least of nodes 2i and 2i + 1; node leaf_count + b is the least rank in block b.
 */
typedef struct long_word {
    tn_token *symbols;
    size_t count;
    uint32_t *ranks;
    uint32_t *tree;
    size_t leaf_count;
} long_word;

static size_t next_symbol(const long_word *word, size_t at) {
    return at + 1 < word->count && word->symbols[at + 1] < 0 ? at + (size_t)-word->symbols[at + 1] : at + 1;
}

static size_t previous_symbol(const long_word *word, size_t at) {
    return word->symbols[at - 1] < 0 ? at - (size_t)-word->symbols[at - 1] : at - 1;
}

static void refresh_block(long_word *word, size_t block) {
    uint32_t least = TN__NO_RANK;
    for (size_t i = 0; i < BLOCK; i++)
        least = word->ranks[block * BLOCK + i] < least ? word->ranks[block * BLOCK + i] : least;
    for (size_t node = word->leaf_count + block; node && word->tree[node] != least; node /= 2) {
        word->tree[node] = least;
        least = word->tree[node ^ 1] < least ? word->tree[node ^ 1] : least;
    }
}

/* The leftmost symbol with the lowest rank. */
static size_t best_symbol(const long_word *word) {
    size_t node = 1;
    while (node < word->leaf_count)
        node = 2 * node + (word->tree[2 * node] != word->tree[1]);
    size_t at = (node - word->leaf_count) * BLOCK;
    while (word->ranks[at] != word->tree[1])
        at++;
    return at;
}

static void merge_with_next(const tn__bpe *bpe, long_word *word, size_t left) {
    tn_token *symbols = word->symbols;
    size_t right = next_symbol(word, left), end = next_symbol(word, right);
    size_t before = left ? previous_symbol(word, left) : left;
    symbols[left] = tn__bpe_slot(bpe, symbols[left], symbols[right])->result;
    symbols[left + 1] = symbols[end - 1] = -(tn_token)(end - left);

    word->ranks[right] = TN__NO_RANK;
    word->ranks[left] = end < word->count ? tn__bpe_slot(bpe, symbols[left], symbols[end])->rank : TN__NO_RANK;
    if (before != left)
        word->ranks[before] = tn__bpe_slot(bpe, symbols[before], symbols[left])->rank;
    refresh_block(word, left / BLOCK);
    if (before / BLOCK != left / BLOCK)
        refresh_block(word, before / BLOCK);
    if (right / BLOCK != left / BLOCK)
        refresh_block(word, right / BLOCK);
}

/* Returns how many symbols are left. */
static size_t merge_long(const tn__bpe *bpe, tn_token *symbols, size_t count, tn__buffer *scratch) {
    long_word word = {.symbols = symbols, .count = count, .leaf_count = 1};
    size_t block_count = (count + BLOCK - 1) / BLOCK;
    while (word.leaf_count < block_count)
        word.leaf_count *= 2;
    size_t bytes = (block_count * BLOCK + 2 * word.leaf_count) * sizeof *word.ranks;
    word.ranks = tn__buffer_reserve(scratch, bytes);
    if (!word.ranks)
        return 0;
    word.tree = word.ranks + block_count * BLOCK;
    memset(word.ranks, 0xFF, bytes);
    for (size_t i = 0; i + 1 < count; i++)
        word.ranks[i] = tn__bpe_slot(bpe, symbols[i], symbols[i + 1])->rank;
    for (size_t block = 0; block < block_count; block++)
        refresh_block(&word, block);

    while (word.tree[1] != TN__NO_RANK)
        merge_with_next(bpe, &word, best_symbol(&word));

    size_t kept = 0;
    for (size_t at = 0; at < count; at = next_symbol(&word, at))
        symbols[kept++] = symbols[at];
    return kept;
}

static bool spell_in_byte_tokens(const tn__vocabulary *vocabulary, tn__text character, tn_token *symbols) {
    for (size_t i = 0; i < character.length; i++) {
        symbols[i] = vocabulary->byte_tokens[(uint8_t)character.data[i]];
        if (symbols[i] == TN_NO_TOKEN)
            return false;
    }
    return true;
}

/* Writes the symbols that the word starts as, at most one a byte, and returns how many. As in `tokenizers`, an
 * unknown token is held back until a character has a token of its own, so byte tokens overtake it. */
static size_t first_symbols(const tn__bpe *bpe, tn__text word, tn_token *symbols) {
    size_t count = 0;
    bool unknown_held = false;
    for (size_t start = 0, end = 0; start < word.length; start = end) {
        uint32_t code = (uint32_t)tn__next_character(word, &end);
        tn__text character = tn__slice(word, start, end);
        tn_token token = code < TN__COUNT(bpe->character_tokens) ? bpe->character_tokens[code]
                                                                 : tn__vocabulary_find(bpe->vocabulary, character);
        if (token != TN_NO_TOKEN) {
            if (unknown_held)
                symbols[count++] = bpe->unknown;
            unknown_held = false;
            symbols[count++] = token;
        } else if (spell_in_byte_tokens(bpe->vocabulary, character, symbols + count)) {
            count += character.length;
        } else if (bpe->unknown != TN_NO_TOKEN) {
            if (unknown_held && !bpe->fuse_unknown)
                symbols[count++] = bpe->unknown;
            unknown_held = true;
        }
    }
    if (unknown_held)
        symbols[count++] = bpe->unknown;
    return count;
}

static bool may_join(const tn__bpe *bpe, tn_token left, tn_token right) {
    tn__text before = tn__string_at(&bpe->vocabulary->spellings, left);
    tn__text after = tn__string_at(&bpe->vocabulary->spellings, right);
    if (!before.length || !after.length)
        return false;
    uint8_t last = (uint8_t)before.data[before.length - 1], first = (uint8_t)after.data[0];
    return bpe->joins[last][first / 8] >> first % 8 & 1;
}

bool tn__bpe_encode(const tn__bpe *bpe, tn__text word, tn__buffer *scratch, tn__buffer *tokens) {
    tn_token whole = bpe->whole_words ? tn__vocabulary_find(bpe->vocabulary, word) : TN_NO_TOKEN;
    if (whole != TN_NO_TOKEN && !(bpe->vocabulary->traits[whole] & TN__TOKEN_CONTROL)) {
        tn__buffer_append(tokens, &whole, sizeof whole);
        return !tokens->failed;
    }
    tn_token *symbols = tn__buffer_reserve(tokens, word.length * sizeof *symbols);
    if (!symbols)
        return false;
    size_t count = first_symbols(bpe, word, symbols), kept = 0;
    for (size_t start = 0, end = 1; start < count; start = end++) {
        while (end < count && may_join(bpe, symbols[end - 1], symbols[end]))
            end++;
        size_t merged = end - start <= SHORT_WORD ? merge_short(bpe, symbols + start, end - start)
                                                  : merge_long(bpe, symbols + start, end - start, scratch);
        for (size_t i = 0; i < merged; i++)
            symbols[kept++] = symbols[start + i];
    }
    tokens->length += kept * sizeof *symbols;
    return !scratch->failed;
}
