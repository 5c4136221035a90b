#include "tokenizer/trie.h"

#include "tokenizer/tokenizer.h"

typedef struct sorted_text {
    tn__text text;
    tn_token token;
} sorted_text;

static int compare_texts(const void *left, const void *right) {
    tn__text a = ((const sorted_text *)left)->text, b = ((const sorted_text *)right)->text;
    int order = memcmp(a.data, b.data, a.length < b.length ? a.length : b.length);
    return order ? order : (a.length > b.length) - (a.length < b.length);
}

/* How many nodes a text shares with the one before. Its last is always its own. */
static size_t shared_length(const sorted_text *texts, uint32_t index) {
    tn__text text = texts[index].text, before = index ? texts[index - 1].text : (tn__text){0};
    size_t length = 0;
    while (length < before.length && length + 1 < text.length && before.data[length] == text.data[length])
        length++;
    return length;
}

static bool lay_out(tn__trie *trie, const sorted_text *texts, uint32_t count) {
    size_t total = 0;
    for (uint32_t i = 0; i < count; i++)
        total += texts[i].text.length - shared_length(texts, i);
    tn__trie_node *nodes = trie->nodes = malloc((total + 1) * sizeof *nodes);
    for (uint32_t i = 0; nodes && i < count; i++) {
        tn__text text = texts[i].text;
        for (size_t depth = shared_length(texts, i); depth < text.length; depth++)
            nodes[trie->node_count++] = (tn__trie_node){(uint8_t)text.data[depth], (uint16_t)depth, 0,
                                                        depth + 1 == text.length ? texts[i].token : TN_NO_TOKEN};
    }
    for (uint32_t i = trie->node_count; nodes && i--;) {
        nodes[i].skip = i + 1;
        while (nodes[i].skip < trie->node_count && nodes[nodes[i].skip].depth > nodes[i].depth)
            nodes[i].skip = nodes[nodes[i].skip].skip;
    }
    return nodes;
}

static bool is_special(const tn__vocabulary *vocabulary, uint32_t token) {
    return vocabulary->traits[token] & (TN__TOKEN_CONTROL | TN__TOKEN_END);
}

static tn__trie *build(const tn__vocabulary *vocabulary) {
    size_t special_count = 0;
    for (uint32_t token = 0; token < vocabulary->count; token++)
        special_count += is_special(vocabulary, token);
    tn__trie *trie = calloc(1, sizeof *trie + special_count * sizeof *trie->specials);
    sorted_text *texts = malloc((vocabulary->count + 1) * sizeof *texts);
    uint32_t count = 0;
    for (uint32_t token = 0; trie && texts && token < vocabulary->count; token++) {
        tn__text text = tn__string_at(&vocabulary->texts, (tn_token)token);
        if (is_special(vocabulary, token))
            trie->specials[trie->special_count++] = (tn_token)token;
        else if (text.length)
            texts[count++] = (sorted_text){text, (tn_token)token};
    }
    if (count)
        qsort(texts, count, sizeof *texts, compare_texts);
    if (!trie || !texts || !lay_out(trie, texts, count)) {
        free(trie);
        trie = NULL;
    }
    free(texts);
    return trie;
}

const tn__trie *tn__tokenizer_trie(const tn_tokenizer *tokenizer) {
    tn__trie *_Atomic *shared = &((tn_tokenizer *)tokenizer)->trie;
    tn__trie *held = atomic_load(shared);
    if (held)
        return held;
    tn__trie *made = build(&tokenizer->vocabulary);
    if (atomic_compare_exchange_strong(shared, &held, made))
        return made;
    tn__trie_free(made);
    return held;
}

void tn__trie_free(tn__trie *trie) {
    if (trie)
        free(trie->nodes);
    free(trie);
}
