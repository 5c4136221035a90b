/* The replies to a request as they grow, and the table through which an API puts them in its own words. */
#ifndef TENON_SERVE_ANSWER_H
#define TENON_SERVE_ANSWER_H

#include "generation.h"

enum { ID_LENGTH = 25 };

/* A run of content or of reasoning, or one call. */
typedef struct part {
    struct part *next;
    tn_chat_part kind;
    uint32_t index, call_index; /* among the reply's parts, and among its calls */
    char id[ID_LENGTH];
    buffer text, name;                    /* a call's text is its arguments */
    const event *first_event, *end_event; /* of its tokens; the second is NULL for the last part */
    bool is_closed;
} part;

typedef struct reply {
    struct answer *answer;
    uint32_t index;
    const prompt *prompt;
    tn_chat_parser *parser;
    part *parts, *last_part;
    event *events, *last;
    const event *untold;   /* the first that a stream has not told the token of */
    const event *unplaced; /* the first after the last that added to a part */
    size_t told_characters;
    uint32_t token_count, call_count, reasoning_count;
} reply;

typedef struct answer answer;

/* A stream is told of its beginning; of each part's opening, text and closing; of each reply's finish; and of its
 * end, which may be a problem. Those that an API has no words for are NULL. */
typedef struct dialect {
    void (*read)(exchange *self, answer *out); /* after read_settings() */
    json_t *(*describe)(answer *self);         /* the whole, when there is no stream */
    void (*begin)(answer *self);
    void (*open)(reply *self, const part *piece);
    void (*add)(reply *self, const part *piece, json_t *text);
    void (*close)(reply *self, const part *piece);
    void (*finish)(reply *self);
    void (*end)(answer *self);
    void (*fail)(answer *self);
    const char *keep_alive; /* NULL for a comment */
} dialect;

struct answer {
    exchange *exchange;
    const dialect *dialect;
    request request;
    generation generation;
    reply *replies;
    uint32_t reply_count, finished_count;
    char id[ID_LENGTH];
    json_int_t created_at, sent_count;
    bool tells_usage, tells_timings, tells_tokens, echoes; /* as the API's options ask */
};

/* answer.c */

void answer_in(exchange *self, const dialect *words);

/* describe.c */

json_t *model_name(const server *owner);
/* The text of all parts of a kind, or NULL if there is none. */
json_t *join_parts(const reply *self, tn_chat_part kind);
bool was_cut(const reply *self);
/* The events whose tokens have not been told, which from then on count as told. */
const event *take_untold(reply *self);

typedef struct usage {
    json_int_t prompt, cached, written, reasoning;
} usage;

static inline double ratio(double a, double b) {
    return b > 0 ? a / b : 0;
}

usage count_usage(const answer *self);
/* llama-server's `generation_settings` and `timings`. */
json_t *describe_sampling(const request *wanted);
json_t *describe_timings(const reply *self);

/* The tokens from `first` up to `end`, each with its `top_logprobs`. OpenAI's lack the ids and the end token. */
json_t *describe_logprobs(const answer *self, const event *first, const event *end, bool for_openai);

#endif
