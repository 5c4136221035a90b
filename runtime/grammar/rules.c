#include "grammar/rules.h"

#include <utf8proc.h>

#ifdef TN__FUZZING /* low enough that reaching it is quick, so that a slow input is one that escapes it */
#define MAX_WORK 1500000
#else
#define MAX_WORK 60000000
#endif

void tn__rules_init(tn__rules *rules, tn_error *error) {
    *rules = (tn__rules){.error = error};
    TN__APPEND(tn__node, rules->nodes, .kind = TN__NEVER);
    TN__APPEND(tn__node, rules->nodes, .kind = TN__EMPTY);
    tn__rules_check(rules, !rules->nodes.failed);
}

uint32_t tn__rules_fail(tn__rules *rules, tn_status status, const char *format, ...) {
    if (rules->status == TN_OK && rules->error) {
        va_list arguments;
        va_start(arguments, format);
        /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it is started on the line above */
        vsnprintf(rules->error->message, sizeof rules->error->message, format, arguments);
        va_end(arguments);
    }
    if (rules->status == TN_OK)
        rules->status = status;
    return TN__NEVER;
}

bool tn__rules_spend(tn__rules *rules, uint64_t work) {
    if ((rules->work += work) > MAX_WORK)
        tn__rules_fail(rules, TN_ERROR_INVALID,
                       "the grammar takes over %d steps to build; give it fewer "
                       "alternatives, patterns or bounds",
                       MAX_WORK);
    return rules->status == TN_OK;
}

void tn__rules_release(tn__rules *rules, tn__buffer *buffer) {
    tn__rules_check(rules, !buffer->failed);
    free(buffer->data);
    *buffer = (tn__buffer){0};
}

static uint32_t append(tn__rules *rules, tn__node node) {
    uint32_t id = TN__LENGTH(tn__node, rules->nodes);
    if (id == TN__MAX_NODES)
        return tn__rules_fail(rules, TN_ERROR_INVALID, "the grammar is past the limit of %d parts; make it smaller",
                              TN__MAX_NODES);
    tn__buffer_append(&rules->nodes, &node, sizeof node);
    return tn__rules_check(rules, !rules->nodes.failed) ? id : TN__NEVER;
}

static uint32_t make(tn__rules *rules, uint8_t kind, uint32_t a, uint32_t b, uint32_t c) {
    if (!tn__rules_spend(rules, 4))
        return TN__NEVER;
    uint32_t number = tn__table_add(&rules->known, (uint32_t[]){kind, a, b, c}, 4);
    if (!tn__rules_check(rules, number != TN__NONE))
        return TN__NEVER;
    tn__table_entry *entry = tn__table_at(&rules->known, number);
    if (entry->value == TN__NONE)
        entry->value = append(rules, (tn__node){.kind = kind, .a = a, .b = b, .c = c});
    return entry->value;
}

uint32_t tn__bytes(tn__rules *rules, uint32_t first, uint32_t last, tn__reach reach) {
    return make(rules, TN__BYTES, first, last, reach);
}

uint32_t tn__tokens(tn__rules *rules, uint32_t first, uint32_t last) {
    return make(rules, TN__TOKENS, first, last, 0);
}

uint32_t tn__pair(tn__rules *rules, uint32_t first, uint32_t second) {
    if (first == TN__NEVER || second == TN__NEVER)
        return TN__NEVER;
    return first == TN__EMPTY ? second : second == TN__EMPTY ? first : make(rules, TN__PAIR, first, second, 0);
}

uint32_t tn__either(tn__rules *rules, uint32_t one, uint32_t other) {
    return one == TN__NEVER || one == other ? other
           : other == TN__NEVER             ? one
                                            : make(rules, TN__EITHER, one, other, 0);
}

uint32_t tn__repeat(tn__rules *rules, uint32_t item, uint32_t least, uint32_t most) {
    if (least > most || (least && item == TN__NEVER))
        return TN__NEVER;
    if (most == 0 || item == TN__NEVER || item == TN__EMPTY)
        return TN__EMPTY;
    return least == 1 && most == 1 ? item : make(rules, TN__REPEAT, item, least, most);
}

uint32_t tn__literal(tn__rules *rules, tn__text text, tn__reach reach) {
    uint32_t node = TN__EMPTY;
    for (size_t i = text.length; i-- && node != TN__NEVER;)
        node = tn__pair(rules, tn__bytes(rules, (uint8_t)text.data[i], (uint8_t)text.data[i], reach), node);
    return node;
}

uint32_t tn__sequence(tn__rules *rules, const uint32_t *items, uint32_t count) {
    uint32_t node = TN__EMPTY;
    while (count--)
        node = tn__pair(rules, items[count], node);
    return node;
}

/* The last character of the first part into which a range must be cut for its UTF-8 to be a sequence of byte
 * ranges: where the length changes, and around whole blocks of continuation bytes. */
static uint32_t first_cut(uint32_t first, uint32_t last) {
    static const uint32_t ends[] = {0x7F, 0x7FF, TN__FIRST_SURROGATE - 1, TN__LAST_SURROGATE, 0xFFFF};
    for (size_t i = 0; i < TN__COUNT(ends); i++)
        if (first <= ends[i] && last > ends[i])
            return ends[i];
    for (uint32_t low = 0x3F; last > 0x7F && (first | low) != (last | low); low = low << 6 | 0x3F) {
        if (first & low)
            return first | low;
        if ((last & low) != low)
            return (last & ~low) - 1;
    }
    return last;
}

uint32_t tn__characters(tn__rules *rules, uint32_t first, uint32_t last, tn__reach reach) {
    if (first > last || (first >= TN__FIRST_SURROGATE && last <= TN__LAST_SURROGATE))
        return TN__NEVER;
    uint32_t cut = first_cut(first, last), node = TN__EMPTY;
    if (cut < last) {
        uint32_t before = tn__characters(rules, first, cut, reach);
        return tn__either(rules, before, tn__characters(rules, cut + 1, last, reach));
    }
    uint8_t from[4], to[4];
    utf8proc_encode_char((int32_t)first, from);
    for (utf8proc_ssize_t i = utf8proc_encode_char((int32_t)last, to); i--;)
        node = tn__pair(rules, tn__bytes(rules, from[i], to[i], reach), node);
    return node;
}

uint32_t tn__rule(tn__rules *rules, uint32_t tag) {
    return rules->status == TN_OK ? append(rules, (tn__node){.kind = TN__RULE, .b = tag}) : TN__NEVER;
}

void tn__define(tn__rules *rules, uint32_t rule, uint32_t body) {
    if (rule != TN__NEVER)
        tn__node_at(rules, rule)->a = body;
}
