/* A grammar as a graph of expressions over bytes and tokens. Equal expressions are one node, and cycles pass
 * through rules. A failure sticks: from then on every call gives TN__NEVER, so a builder checks once, at the end.
 */
#ifndef TENON_GRAMMAR_RULES_H
#define TENON_GRAMMAR_RULES_H

#include <tenon/status.h>

#include "grammar/ranges.h"

enum { TN__MAX_NODES = 1 << 20, TN__MAX_REPEAT = 1 << 30 };
#define TN__UNBOUNDED UINT32_MAX

/* The first two are also the ids of the only nodes of their kinds. */
enum { TN__NEVER, TN__EMPTY, TN__BYTES, TN__TOKENS, TN__PAIR, TN__EITHER, TN__REPEAT, TN__RULE };

/* Whose bytes a node matches: those of text tokens, of control tokens too, or of end tokens as well. */
typedef enum tn__reach { TN__OF_TEXT, TN__OF_CONTROL, TN__OF_END } tn__reach;

/*   BYTES   `a` to `b`, with the reach `c`     PAIR    `a`, then `b`     REPEAT  `a`, from `b` to `c` times
 *   TOKENS  `a` to `b`                         EITHER  `a` or `b`        RULE    `a`; `b` is its maker's tag */
typedef struct tn__node {
    uint8_t kind;
    bool is_possible, may_be_empty; /* these and the rank are set by tn__rules_finish() */
    uint32_t a, b, c;
    uint32_t rank; /* above that of every node that it may begin with */
} tn__node;

typedef struct tn__rules {
    tn__buffer nodes;
    tn__table known;
    uint64_t work; /* of all that builds them, in rough steps */
    tn_status status;
    tn_error *error;
} tn__rules;

void tn__rules_init(tn__rules *rules, tn_error *error);

/* Records the first failure, and gives TN__NEVER. */
TN_PRINTF(3) uint32_t tn__rules_fail(tn__rules *rules, tn_status status, const char *format, ...);

/* Fails for lack of memory unless `succeeded`. Gives whether the rules are still sound. */
static inline bool tn__rules_check(tn__rules *rules, bool succeeded) {
    if (!succeeded)
        tn__rules_fail(rules, TN_ERROR_HOST_MEMORY, "out of memory");
    return succeeded && rules->status == TN_OK;
}

/* Counts work, and fails past the limit. Gives whether the rules are still sound. */
bool tn__rules_spend(tn__rules *rules, uint64_t work);

/* Frees a buffer, and fails if that had. */
void tn__rules_release(tn__rules *rules, tn__buffer *buffer);

static inline tn__node *tn__node_at(const tn__rules *rules, uint32_t node) {
    return TN__ITEMS(tn__node, rules->nodes) + node;
}

uint32_t tn__bytes(tn__rules *rules, uint32_t first, uint32_t last, tn__reach reach);
uint32_t tn__tokens(tn__rules *rules, uint32_t first, uint32_t last);
uint32_t tn__pair(tn__rules *rules, uint32_t first, uint32_t second);
uint32_t tn__either(tn__rules *rules, uint32_t one, uint32_t other);
uint32_t tn__repeat(tn__rules *rules, uint32_t item, uint32_t least, uint32_t most);
uint32_t tn__literal(tn__rules *rules, tn__text text, tn__reach reach);

/* The UTF-8 of one character from `first` to `last`, surrogates apart. */
uint32_t tn__characters(tn__rules *rules, uint32_t first, uint32_t last, tn__reach reach);

uint32_t tn__sequence(tn__rules *rules, const uint32_t *items, uint32_t count);
#define TN__SEQUENCE(rules, ...)                                                                                   \
    tn__sequence(rules, (const uint32_t[]){__VA_ARGS__}, sizeof((const uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t))

/* A node that can be used before it is defined. Until then it matches nothing. */
uint32_t tn__rule(tn__rules *rules, uint32_t tag);
void tn__define(tn__rules *rules, uint32_t rule, uint32_t body);

/* Works out what the nodes can match. Gives a rule that can begin with itself, or TN__NEVER if none can. */
uint32_t tn__rules_finish(tn__rules *rules);

#endif
