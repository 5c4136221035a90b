/* What every API's request for text becomes. The readers set the exchange's problem, and do little after one. */
#ifndef TENON_SERVE_REQUEST_H
#define TENON_SERVE_REQUEST_H

#include "exchange.h"

enum { MOST_REPLIES = 128, MOST_STOPS = 64, MOST_LOGPROBS = 100 };

typedef struct prompt {
    tn_token *tokens;
    size_t count;
} prompt;

typedef struct prompt_list {
    prompt *items;
    size_t count;
} prompt_list;

typedef struct request {
    prompt_list prompts;
    uint32_t copies;      /* the replies to each prompt */
    tn_chat_prompt *chat; /* NULL if the replies are plain text */
    tn_grammar *grammar;
    tn_sampler_options sampling;
    buffer bias_tokens, bias_values;
    const char *stops[MOST_STOPS]; /* in the body, or the options */
    uint32_t stop_count;
    int64_t most_tokens;      /* -1 for no limit */
    int64_t reasoning_budget; /* likewise */
    int32_t logprobs;         /* how many of the likeliest tokens come with each, or -1 for no probabilities */
    int32_t slot;             /* -1 for any */
    bool streams, uses_cache, bans_ends;
    bool has_gbnf; /* the client's own, which says what all of the text is, so none is taken for reasoning */
} request;

/* request.c */

/* For the APIs that have no words for a second reply. */
extern const unsupported one_reply_only[];

/* Reads the options that the APIs share, over the server's defaults. */
void read_settings(const server *owner, field body, request *wanted);
void read_limit(const server *owner, field limit, request *wanted);
void read_stops(field stops, request *wanted);
void free_request(request *wanted);
tn_status check_sampling_flags(const server *owner, tn_error *error);

/* prompts.c */

/* A text, or a list of tokens and texts. `flags` are tn_tokenize()'s, and only a first text gets special tokens. */
void read_tokens(const server *owner, field source, uint32_t flags, prompt *out);
/* One of those, or a list of up to `most`. Each fits the context, and none is empty. */
void read_prompts(server *owner, field source, size_t most, prompt_list *out);
void free_prompts(prompt_list *list);
/* Adds their bytes to `text`. Without `all`, a BOS at the start is left out. */
void spell_tokens(const server *owner, const prompt *source, bool all, buffer *text);
void check_length(server *owner, field source, size_t count);

/* Checks the flags for a grammar or schema, and keeps it as the server's default. */
tn_status read_default_shape(server *owner, tn_error *error);
/* Sets a member to a copy of `value`, unless that is NULL. */
void add_default(exchange *self, json_t *object, const char *name, const json_t *value);
/* Makes the grammar of a request that has no conversation. */
void read_grammar(exchange *self, request *wanted);
/* The schema that a format asks for, or NULL for text. The caller releases it. */
json_t *read_format(field format);
/* Whether it lets a keyword that cannot be enforced pass. */
bool is_lenient(field format);
/* Tells the log and the client of any such keyword. */
void report_unenforced(exchange *self, const tn_grammar *grammar);

/* conversation.c */

/* A request in the shape of OpenAI's chat completions, and what the client's API calls its parts. */
typedef struct conversation {
    json_t *json; /* NULL if there was no memory */
    const char *messages_name, *format_name;
} conversation;

bool has_role(const json_t *message, const char *role);
/* Sets `chat`, and releases the conversation. */
void render_conversation(exchange *self, conversation talk, request *wanted);
/* The same, and also the prompt and the grammar. */
void read_conversation(exchange *self, conversation talk, request *wanted);

/* For the APIs that are translated. Those that are given a value take its reference. */
json_t *make_tool(field tool, const char *schema_name);
json_t *make_call(field id, field name, json_t *arguments);
json_t *make_tool_choice(field name);
json_t *make_format(json_t *schema, bool lenient);
json_t *translate_format(field format);
json_t *make_text_part(field text);

#endif
