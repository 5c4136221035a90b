/* What templates and prompts hold. */
#ifndef TENON_CHAT_CHAT_H
#define TENON_CHAT_CHAT_H

#include <tenon/chat.h>

#include "chat/formats.h"
#include "jinja/jinja.h"
#include "tokenizer/text.h"

/* One template, with what trial conversations showed that it can do. */
typedef struct tn__template {
    char *source;
    tn__jinja *jinja;
    const tn__call_format *calls;
    const tn__thought_format *thought;
    tn__buffer
        tags; /* of tn_token: those that are no control tokens, but structure in the template or its replies */
    bool thinks;
    bool needs_parts; /* it shows content only as a list of parts, as some vision models' do */
    bool shows_system, shows_tools, shows_calls, shows_results;
} tn__template;

struct tn_chat_template {
    const tn_tokenizer *tokenizer;
    tn__template usual, for_tools; /* the second has no source unless the model has one by the name tool_use */
};

/* Unless it is `exact`, one whose calls cannot be read back has no advantage for a request with tools. */
static inline const tn__template *tn__template_for_tools(const tn_chat_template *chat, bool exact) {
    return chat->for_tools.source && (exact || chat->for_tools.calls != tn__plain_calls) ? &chat->for_tools
                                                                                         : &chat->usual;
}

/* Sets the `source` of both, from `text` or else from the model. */
tn_status tn__find_sources(const tn_model *model, tn__text text, tn_chat_template *chat, tn_error *error);

typedef enum tn__tool_choice { TN__CHOICE_NONE, TN__CHOICE_AUTO, TN__CHOICE_REQUIRED } tn__tool_choice;

/* A request that has been checked. All points into `json`, and is NULL where that has null or nothing. */
typedef struct tn__chat_request {
    json_t *json;
    json_t *messages, *tools, *documents, *variables, *effort;
    tn__tool_choice choice;  /* none, if there are no tools */
    const json_t *only_tool; /* the function that tool_choice names */
    bool parallel, opens_reply, continues;
    bool wants_json, loose_schema;
    const json_t *schema;
} tn__chat_request;

/* Takes over `json`, after a failure too. */
tn_status tn__read_chat_request(json_t *json, bool exact, tn__chat_request *request, tn_error *error);

/* The member, or NULL if it is null. */
static inline json_t *tn__given(const json_t *object, const char *key) {
    json_t *member = json_object_get(object, key);
    return json_is_null(member) ? NULL : member;
}

/* Empty unless it is a string. */
static inline tn__text tn__string_text(const json_t *string) {
    return json_is_string(string) ? (tn__text){json_string_value(string), json_string_length(string)}
                                  : tn__text_of("");
}

static inline bool tn__member_is(const json_t *object, const char *key, const char *text) {
    return tn__text_is(tn__string_text(json_object_get(object, key)), text);
}

/* What holds the name of a tool or a call. */
static inline json_t *tn__function_of(json_t *item) {
    return json_is_object(json_object_get(item, "function")) ? json_object_get(item, "function") : item;
}

/* The function of that name, or NULL. */
const json_t *tn__find_tool(const json_t *tools, tn__text name);

/* Whether the template has the word in quotes. */
bool tn__mentions(const tn__template *form, tn__text word);

/* Whether it is one of OpenAI's, or one that the template mentions. */
bool tn__is_role(const tn__template *form, tn__text role);

/* Changes to a request that a template may need before it will render it. */
enum {
    TN__NULL_CONTENT = 1,    /* a message with no content has null */
    TN__EMPTY_CONTENT = 2,   /* or "" */
    TN__JOINED_PARTS = 4,    /* content is one string */
    TN__UNSET_TOOLS = 8,     /* with no tools, the variable is undefined and not none */
    TN__FULL_TOOLS = 16,     /* each tool has a description and parameters */
    TN__TEXT_ARGUMENTS = 32, /* arguments are JSON text */
    TN__NO_REASONING = 64,
    TN__FILL_GAPS = 128, /* what the template cannot show is put into messages that it can */
    TN__NO_NULLS = 256,  /* a message's null members are left out */
    TN__HIDE_TOOLS = 512,
    TN__ONE_PART = 1024, /* content ends as a list of one part */
};

/* Follows the text that is to be continued, so that the rendering can be cut there. */
#define TN__CONTINUATION "TENON_CONTINUES_HERE "

/* The foreign variables of a rendering, or NULL when out of memory. */
json_t *tn__adapt_request(const tn__template *form, const tn__chat_request *request, uint32_t changes);

/* Renders with the fewest changes that work. A failure has the message of the first attempt. */
tn_status tn__render_request(const tn__template *form, const tn_tokenizer *tokenizer,
                             const tn__chat_request *request, bool exact, tn__rendering *rendering,
                             tn_error *error);

/* Where the prompt leaves the reply. */
typedef enum tn__reply_start {
    TN__BEFORE_THOUGHT,
    TN__IN_THOUGHT,
    TN__AFTER_THOUGHT,
    TN__IN_CONTENT
} tn__reply_start;

struct tn_chat_prompt {
    const tn_tokenizer *tokenizer;
    const tn__template *form;
    uint32_t flags;
    tn__chat_request request;
    tn__rendering rendering;
    tn__reply_start start;
    tn_token *tokens;
    size_t token_count;
};

#endif
