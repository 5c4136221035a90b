/* replies: a byte that picks a sound template and request, one that seeds the cuts, a stop string, a NUL, and what
 * the model wrote. That passes through a text stream and a parser, once whole and once in pieces. */
#include "formats/buffer.h"
#include "fuzz.h"

enum { LONGEST_PIECE = 8, LONGEST_STOP = 32 };

typedef struct message {
    tn__buffer text, content, reasoning, calls;
} message;

/* A fixture is as the input of `chat`. */
static const tn_chat_prompt *prompt_for(uint8_t choice) {
    static tn_chat_template *chats[UINT8_MAX];
    static tn_chat_prompt *prompts[UINT8_MAX];
    static uint32_t count;
    count = count ? count : count_fixtures("chat");
    uint32_t number = choice % count;
    if (!prompts[number]) {
        input file = read_file(fixture_path("chat-%u", number)), source = file;
        uint32_t flags = take_byte(&source);
        input request = take_part(&source);
        MUST(tn_chat_template_create(NULL, NULL, source.data, source.length, &chats[number], &said));
        MUST(tn_chat_prompt_create(chats[number], request.data, request.length, flags, &prompts[number], &said));
        free((char *)file.data);
    }
    return prompts[number];
}

static void note_delta(void *user, const tn_chat_delta *delta) {
    message *out = user;
    REQUIRE(delta->length > 0 && is_utf8(delta->text, delta->length));
    if (delta->part != TN_CHAT_CALL) {
        tn__buffer_append(delta->part == TN_CHAT_CONTENT ? &out->content : &out->reasoning, delta->text,
                          delta->length);
        return;
    }
    REQUIRE(*delta->text == '{' && is_json(delta->text, delta->length));
    REQUIRE(*delta->name && is_utf8(delta->name, strlen(delta->name)));
    tn__buffer_append(&out->calls, delta->name, strlen(delta->name) + 1);
    tn__buffer_append(&out->calls, delta->text, delta->length);
}

/* Without `cuts` the reply is one piece. */
static message parse(const tn_chat_prompt *prompt, const char *stop, input reply, uint64_t *cuts) {
    message out = {0};
    tn_text_stream *stream;
    tn_chat_parser *parser;
    MUST(tn_text_stream_create(&stop, *stop && is_utf8(stop, strlen(stop)), &stream, &said));
    MUST(tn_chat_parser_create(prompt, note_delta, &out, &parser, &said));
    for (bool last = false; !last;) {
        size_t count = cuts ? next_random(cuts) % LONGEST_PIECE : reply.length;
        last = count >= reply.length;
        count = last ? reply.length : count;
        input text;
        MUST(tn_text_stream_push(stream, reply.data, count, last, &text.data, &text.length, &said));
        REQUIRE(is_utf8(text.data, text.length));
        tn__buffer_append(&out.text, text.data, text.length);
        MUST(tn_chat_parser_push(parser, text.data, text.length, last, &said));
        reply = (input){reply.data + count, reply.length - count};
    }
    tn_chat_parser_destroy(parser);
    tn_text_stream_destroy(stream);
    return out;
}

/* Frees both. */
static bool are_equal(tn__buffer one, tn__buffer other) {
    bool equal = one.length == other.length && (!one.length || memcmp(one.data, other.data, one.length) == 0);
    if (!equal)
        fprintf(stderr, "whole: [%s]\nin pieces: [%s]\n", one.data ? one.data : "", other.data ? other.data : "");
    free(one.data);
    free(other.data);
    return equal;
}

void fuzz_replies(input given) {
    const tn_chat_prompt *prompt = prompt_for(take_byte(&given));
    uint64_t cuts = take_byte(&given);
    input part = take_part(&given);
    char stop[LONGEST_STOP + 1] = "";
    memcpy(stop, part.data, part.length < LONGEST_STOP ? part.length : LONGEST_STOP);
    message whole = parse(prompt, stop, given, NULL), cut = parse(prompt, stop, given, &cuts);
    REQUIRE(are_equal(whole.text, cut.text));
    REQUIRE(are_equal(whole.content, cut.content));
    REQUIRE(are_equal(whole.reasoning, cut.reasoning));
    REQUIRE(are_equal(whole.calls, cut.calls));
}
