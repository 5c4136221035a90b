/* Takes a reply apart. Text is held only while it may still become a tag or a call, or is white space that may turn
 * out to be next to one; such white space belongs to neither content nor reasoning. */
#include "chat/reader.h"

/* Content or reasoning. */
typedef struct strand {
    tn_chat_part part;
    tn__buffer blanks; /* that came after its last text */
    bool begun;
    bool after_tag;
} strand;

struct tn_chat_parser {
    const tn_chat_prompt *prompt;
    tn_chat_delta_fn on_delta;
    void *user;
    tn__buffer held;
    size_t needed; /* the length at which `held` is read again */
    strand content, reasoning;
    tn__call call;
    bool may_think, thinking, among_calls;
};

tn_status tn_chat_parser_create(const tn_chat_prompt *prompt, tn_chat_delta_fn on_delta, void *user,
                                tn_chat_parser **parser, tn_error *error) {
    if (!prompt || !on_delta || !parser)
        return TN_FAIL(error, TN_ERROR_INVALID, "tn_chat_parser_create needs a prompt, a callback and a place");
    if (!(*parser = malloc(sizeof **parser)))
        return TN_FAIL_MEMORY(error);
    bool inline_reasoning = prompt->flags & TN_CHAT_INLINE_REASONING;
    **parser = (tn_chat_parser){
        .prompt = prompt,
        .on_delta = on_delta,
        .user = user,
        .content = {.part = TN_CHAT_CONTENT, .after_tag = prompt->start == TN__AFTER_THOUGHT && !inline_reasoning},
        .reasoning = {.part = TN_CHAT_REASONING, .after_tag = !prompt->request.continues},
        .may_think = prompt->start != TN__IN_CONTENT,
        .thinking = prompt->start == TN__IN_THOUGHT};
    return TN_OK;
}

void tn_chat_parser_destroy(tn_chat_parser *parser) {
    if (!parser)
        return;
    free(parser->held.data);
    free(parser->content.blanks.data);
    free(parser->reasoning.blanks.data);
    free(parser->call.name.data);
    free(parser->call.arguments.data);
    free(parser);
}

static void deliver(const tn_chat_parser *self, tn_chat_part part, tn__text text, const char *name) {
    tn_chat_delta delta = {
        .size = sizeof delta, .part = part, .text = text.data, .length = text.length, .name = name};
    if (text.length)
        self->on_delta(self->user, &delta);
}

static bool separates(const tn_chat_parser *self) {
    return !(self->prompt->flags & TN_CHAT_INLINE_REASONING);
}

static void add_text(tn_chat_parser *self, tn__text text) {
    strand *to = self->thinking && separates(self) ? &self->reasoning : &self->content;
    size_t start = 0, end = text.length;
    while (to->after_tag && start < end && tn__is_blank(text.data[start]))
        start++;
    while (end > start && tn__is_blank(text.data[end - 1]))
        end--;
    if (end > start) {
        deliver(self, to->part, tn__buffer_text(&to->blanks), NULL);
        deliver(self, to->part, tn__slice(text, start, end), NULL);
        to->blanks.length = 0;
        to->begun = true;
        to->after_tag = false;
    }
    tn__buffer_append_text(&to->blanks, tn__slice(text, end, text.length));
}

/* The blanks before a tag stay only to part the text before it from any after it. */
static void note_tag(strand *self) {
    self->after_tag = true;
    self->blanks.length = self->begun ? self->blanks.length : 0;
}

typedef enum finding { NOTHING, THOUGHT_TAG, DROPPED_TAG, CALL, END_OF_CALLS } finding;

static bool read_pattern(tn_chat_parser *self, tn__reader *in, const char *pattern) {
    return tn__read_pattern(in, pattern, self->prompt->form->calls, self->prompt->request.tools, &self->call);
}

/* Whether `in` has a call at `start`, after the pattern `lead`. */
static bool read_call(tn_chat_parser *self, tn__reader *in, size_t start, const char *lead) {
    const tn__call_format *format = self->prompt->form->calls;
    in->at = start;
    if (!read_pattern(self, in, lead))
        return false;
    if (lead)
        tn__skip_blanks(in);
    start = in->at;
    for (size_t i = 0; i <= TN__MOST_VARIANTS; i++) {
        const char *pattern = i ? format->variants[i - 1] : format->call;
        in->at = start;
        /* A field would skip blanks, which are the content's. */
        if (pattern && !tn__is_blank(tn__peek(in, 0)) && read_pattern(self, in, pattern))
            return true;
    }
    return false;
}

static finding read_among_calls(tn_chat_parser *self, tn__reader *in) {
    const tn__call_format *format = self->prompt->form->calls;
    tn__skip_blanks(in);
    size_t start = in->at;
    if (read_call(self, in, start, format->between))
        return CALL;
    in->at = start;
    if (*format->between == ',')
        tn__take(in, ",");
    tn__skip_blanks(in);
    return read_pattern(self, in, format->end) ? END_OF_CALLS : NOTHING;
}

/* What begins here. `at_start` says that the content has only blanks so far. */
static finding read_structure(tn_chat_parser *self, tn__reader *in, bool at_start) {
    const tn__thought_format *thought = self->prompt->form->thought;
    size_t start = in->at;
    if (self->among_calls)
        return read_among_calls(self, in);
    if (self->thinking)
        return tn__take(in, thought->close) ? THOUGHT_TAG : NOTHING;
    if ((thought->next || (self->may_think && at_start)) && tn__take(in, thought->open))
        return THOUGHT_TAG;
    if (self->prompt->request.choice != TN__CHOICE_NONE &&
        read_call(self, in, start, self->prompt->form->calls->start))
        return CALL;
    for (size_t i = 0; i < TN__COUNT(thought->dropped) && thought->dropped[i]; i++) {
        in->at = start;
        if (read_pattern(self, in, thought->dropped[i]))
            return DROPPED_TAG;
    }
    return NOTHING;
}

static bool has_failed(const tn_chat_parser *self) {
    return self->held.failed || self->content.blanks.failed || self->reasoning.blanks.failed ||
           self->call.name.failed || self->call.arguments.failed;
}

static void act(tn_chat_parser *self, finding found, tn__text text) {
    if (found == THOUGHT_TAG && !separates(self)) {
        add_text(self, text);
    } else {
        note_tag(&self->content);
        note_tag(&self->reasoning);
    }
    self->thinking ^= found == THOUGHT_TAG;
    self->among_calls = found == CALL && self->prompt->form->calls->end;
    if (found == CALL && !has_failed(self))
        deliver(self, TN_CHAT_CALL, tn__buffer_text(&self->call.arguments), self->call.name.data);
}

/* Gives how much of the text it is done with. */
static size_t scan(tn_chat_parser *self, tn__text text, bool last) {
    size_t done = 0, at = 0;
    for (bool blank_so_far = true; at < text.length;) {
        tn__reader in = {.text = text, .at = at};
        finding found = read_structure(self, &in, blank_so_far && !self->content.begun);
        if (in.starved && !last)
            break;
        if (found) {
            add_text(self, tn__slice(text, done, at));
            act(self, found, tn__slice(text, at, in.at));
            done = at = in.at;
            blank_so_far = true;
        } else if (in.starved) {
            /* The reply ends inside this, so what looks like a call further on is a part of its arguments. */
            at = text.length;
        } else if (self->among_calls) {
            self->among_calls = false;
        } else {
            blank_so_far &= tn__is_blank(text.data[at++]);
        }
    }
    add_text(self, tn__slice(text, done, at));
    return at;
}

tn_status tn_chat_parser_push(tn_chat_parser *parser, const char *text, size_t length, bool last, tn_error *error) {
    if (!parser || (!text && length))
        return TN_FAIL(error, TN_ERROR_INVALID, "tn_chat_parser_push needs a parser and a text");
    tn__buffer *held = &parser->held;
    tn__buffer_append(held, text, length);
    if (!has_failed(parser) && (last || held->length >= parser->needed)) {
        size_t done = scan(parser, tn__buffer_text(held), last);
        held->length -= done;
        memmove(held->data, held->data + done, held->length);
        /* A long call is read again ever less often, which keeps the work linear. */
        parser->needed = held->length + held->length / 64;
    }
    if (last && !parser->content.after_tag) {
        deliver(parser, TN_CHAT_CONTENT, tn__buffer_text(&parser->content.blanks), NULL);
        parser->content.blanks.length = 0;
    }
    return has_failed(parser) ? TN_FAIL_MEMORY(error) : TN_OK;
}

const char *tn_chat_parser_closer(const tn_chat_parser *parser) {
    return parser->thinking ? parser->prompt->form->thought->close : NULL;
}
