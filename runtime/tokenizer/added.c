#include "tokenizer/added.h"

#include "tokenizer/unicode.h"

typedef struct added_token {
    uint8_t *spelling;
    size_t length;
    tn_token token;
    uint32_t flags;
} added_token;

static size_t entry_count(const tn__added_set *set) {
    return set->entries.length / sizeof(added_token);
}

static bool ends_with(tn__text text, const char *end) {
    return text.length > strlen(end) && tn__text_is(tn__slice(text, text.length - strlen(end), text.length), end);
}

tn_status tn__added_insert(tn__added_set *set, tn__text spelling, tn_token token, uint32_t flags, tn_error *error) {
    if (!spelling.length || tn__run_end(spelling, 0, true) != spelling.length)
        return TN_OK;
    added_token *entry = tn__buffer_reserve(&set->entries, sizeof *entry);
    uint8_t *copy = entry ? malloc(spelling.length) : NULL;
    if (!copy)
        return TN_FAIL_MEMORY(error);
    if (flags & TN__ADDED_CONTROL || ends_with(spelling, "|>") || ends_with(spelling, "\uff5c>") ||
        ends_with(spelling, "_of_turn>"))
        flags |= TN__ADDED_MARKER;
    memcpy(copy, spelling.data, spelling.length);
    *entry = (added_token){copy, spelling.length, token, flags};
    set->entries.length += sizeof *entry;
    set->has_marker |= (flags & TN__ADDED_MARKER) != 0;
    set->begins[copy[0]] = true;
    return TN_OK;
}

static int compare_entries(const void *left, const void *right) {
    const added_token *a = left, *b = right;
    int order = memcmp(a->spelling, b->spelling, a->length < b->length ? a->length : b->length);
    if (order)
        return order;
    return a->length != b->length ? (a->length > b->length) - (a->length < b->length) : a->token - b->token;
}

void tn__added_mark_ends(tn__added_set *set, const tn__vocabulary *vocabulary, tn_token bos) {
    for (size_t i = 0; i < entry_count(set); i++) {
        added_token *entry = (added_token *)set->entries.data + i;
        if (entry->token == bos || (vocabulary->traits[entry->token] & TN__TOKEN_END))
            entry->flags |= TN__ADDED_MARKER;
        set->has_marker |= (entry->flags & TN__ADDED_MARKER) != 0;
    }
}

void tn__added_sort(tn__added_set *set) {
    if (entry_count(set))
        qsort(set->entries.data, entry_count(set), sizeof(added_token), compare_entries);
}

void tn__added_free(tn__added_set *set) {
    for (size_t i = 0; i < entry_count(set); i++)
        free(((added_token *)set->entries.data)[i].spelling);
    free(set->entries.data);
}

/* Among entries that agree before `depth`, the first whose byte there is at least `byte`. */
static const added_token *lower_bound(const added_token *first, const added_token *end, size_t depth, int byte) {
    while (first < end) {
        const added_token *middle = first + (end - first) / 2;
        if (middle->length <= depth || middle->spelling[depth] < byte)
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

/* The sorted entries serve as a trie: each byte of the text narrows their range. */
static const added_token *longest_prefix(const tn__added_set *set, tn__text text) {
    const added_token *first = (const added_token *)set->entries.data, *end = first + entry_count(set);
    const added_token *longest = NULL;
    for (size_t depth = 0; depth < text.length && first < end; depth++) {
        int byte = (uint8_t)text.data[depth];
        first = lower_bound(first, end, depth, byte);
        end = lower_bound(first, end, depth, byte + 1);
        if (first < end && first->length == depth + 1)
            longest = first;
    }
    return longest;
}

static bool touches_word(tn__text text, size_t start, size_t end) {
    return (start > 0 && tn__is_word_character(tn__previous_character(text, &start))) ||
           (end < text.length && tn__is_word_character(tn__next_character(text, &end)));
}

static size_t skip_space_left(tn__text text, size_t at, size_t limit) {
    for (size_t previous = at; at > limit && tn__is_white_space(tn__previous_character(text, &previous));)
        at = previous;
    return at > limit ? at : limit;
}

static size_t skip_space_right(tn__text text, size_t at) {
    for (size_t next = at; at < text.length && tn__is_white_space(tn__next_character(text, &next));)
        at = next;
    return at;
}

bool tn__spans_reach(tn__spans *spans, size_t start, size_t end) {
    while (spans->count && (spans->items->end <= start || spans->items->end == spans->items->start))
        *spans = (tn__spans){spans->items + 1, spans->count - 1};
    return spans->count && spans->items->start < end;
}

static bool is_among_tags(const tn__guard *guard, tn_token token) {
    for (size_t i = 0; i < guard->tag_count; i++)
        if (guard->tags[i] == token)
            return true;
    return false;
}

/* As in `tokenizers`, the search goes on from the end of a spelling, even if that was left as text, and so it may
 * find a token inside the white space that the one before swallowed. */
bool tn__added_next(const tn__added_set *set, tn__added_search *search) {
    tn__text text = search->text;
    for (size_t at = set->entries.length ? search->cursor : text.length; at < text.length;) {
        const added_token *entry =
            set->begins[(uint8_t)text.data[at]] ? longest_prefix(set, tn__slice(text, at, text.length)) : NULL;
        if (!entry) {
            at++;
            continue;
        }
        size_t start = at, end = at + entry->length;
        bool is_marker = entry->flags & TN__ADDED_MARKER, is_tag = is_among_tags(&search->guard, entry->token);
        at = end;
        if (((entry->flags & TN__ADDED_CONTROL) && !search->with_control) ||
            (is_marker && tn__spans_reach(&search->guard.plain, start, end)) ||
            (is_tag && tn__spans_reach(&search->guard.tagless, start, end)) ||
            ((entry->flags & TN__ADDED_SINGLE_WORD) && touches_word(text, start, end)))
            continue;
        if (entry->flags & TN__ADDED_STRIP_LEFT)
            start = skip_space_left(text, start, search->end);
        if (entry->flags & TN__ADDED_STRIP_RIGHT)
            end = skip_space_right(text, end > search->end ? end : search->end);
        if (start >= end)
            continue;
        *search = (tn__added_search){
            text, search->with_control, search->guard, at, entry->token, start, end, is_marker, is_tag};
        return true;
    }
    return false;
}
