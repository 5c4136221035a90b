/* Conversations: from a request to the prompt that a model expects, and from its reply to a message. */
#ifndef TENON_CHAT_H
#define TENON_CHAT_H

#include <tenon/grammar.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A Jinja chat template, parsed. Immutable, so any number of threads may use it. */
typedef struct tn_chat_template tn_chat_template;

/* Takes the template from `source`, or from the model if that is NULL, and gives TN_ERROR_NOT_FOUND if the model
 * has none. With a `source`, `model` and `tokenizer` may be NULL, but prompts have tokens and grammars only with a
 * tokenizer, which must outlive the template. */
TN_EXPORT tn_status tn_chat_template_create(const tn_model *model, const tn_tokenizer *tokenizer,
                                            const char *source, size_t length, tn_chat_template **chat,
                                            tn_error *error);
TN_EXPORT void tn_chat_template_destroy(tn_chat_template *chat);

TN_EXPORT const char *tn_chat_template_source(const tn_chat_template *chat);

/* The name of the format in which its replies call tools, such as "Hermes". */
TN_EXPORT const char *tn_chat_template_format(const tn_chat_template *chat);

/* One request, rendered. Immutable. Its template must outlive it, and it must outlive what it hands out. */
typedef struct tn_chat_prompt tn_chat_prompt;

enum {
    /* Make up for nothing that the template lacks, such as tools or a system role: render as `transformers` does.
     */
    TN_CHAT_EXACT = 1,
    /* Parsers leave reasoning and its tags in the content. */
    TN_CHAT_INLINE_REASONING = 2,
};

/* `request` is a JSON object in the shape of OpenAI's chat completions. These keys are read, and others ignored:
 * messages, tools, tool_choice, parallel_tool_calls, response_format, reasoning_effort, documents,
 * chat_template_kwargs, add_generation_prompt and continue_final_message. A request that is wrong, or that the
 * template refuses, gives TN_ERROR_INVALID with a message that begins with the field: "messages[2].content: ". */
TN_EXPORT tn_status tn_chat_prompt_create(const tn_chat_template *chat, const char *request, size_t length,
                                          uint32_t flags, tn_chat_prompt **prompt, tn_error *error);
TN_EXPORT void tn_chat_prompt_destroy(tn_chat_prompt *prompt);

/* UTF-8, with a NUL after it. */
TN_EXPORT const char *tn_chat_prompt_text(const tn_chat_prompt *prompt, size_t *length);

/* They begin with one BOS if the model or the template asks for any. No text of a message or a tool has become a
 * control token, nor any of a user or a tool one of the template's tags. */
TN_EXPORT const tn_token *tn_chat_prompt_tokens(const tn_chat_prompt *prompt, size_t *count);

/* Makes the grammar that holds the reply, after any reasoning, to the request's tools, tool_choice and
 * response_format. It is NULL if the reply is free; else the caller destroys it. Messages begin with the field. */
TN_EXPORT tn_status tn_chat_prompt_create_grammar(const tn_chat_prompt *prompt, tn_grammar **grammar,
                                                  tn_error *error);

/* What a token of the reply adds to the text that is parsed: that of tn_token_text(), but none for an end token or
 * for a control token that means nothing in the reply's format. Pass it through a tn_text_stream to the parser. */
TN_EXPORT const char *tn_chat_token_text(const tn_chat_prompt *prompt, tn_token token, size_t *length);

typedef uint32_t tn_chat_part;
enum { TN_CHAT_CONTENT = 1, TN_CHAT_REASONING = 2, TN_CHAT_CALL = 3 };

/* More content, more reasoning, or one whole call. Its strings are valid during the callback. */
typedef struct tn_chat_delta {
    uint32_t size;
    tn_chat_part part;
    const char *text; /* not empty and not terminated; for a call, its arguments as a JSON object */
    size_t length;
    const char *name; /* of the tool that is called, terminated */
} tn_chat_delta;

typedef void (*tn_chat_delta_fn)(void *user, const tn_chat_delta *delta);

/* Takes one reply apart as it arrives. The parts are the same wherever the text is cut, and are whole characters
 * if the pieces are. A call that is malformed or cut short becomes content. One thread at a time. */
typedef struct tn_chat_parser tn_chat_parser;

TN_EXPORT tn_status tn_chat_parser_create(const tn_chat_prompt *prompt, tn_chat_delta_fn on_delta, void *user,
                                          tn_chat_parser **parser, tn_error *error);
TN_EXPORT void tn_chat_parser_destroy(tn_chat_parser *parser);

/* Adds text, and delivers what is now certain. `last` releases all that was held. Fails only for want of memory. */
TN_EXPORT tn_status tn_chat_parser_push(tn_chat_parser *parser, const char *text, size_t length, bool last,
                                        tn_error *error);

/* While the text so far ends inside reasoning, the tag that would close it; else NULL. */
TN_EXPORT const char *tn_chat_parser_closer(const tn_chat_parser *parser);

#ifdef __cplusplus
}
#endif

#endif
