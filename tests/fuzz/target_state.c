/* state: a byte that picks a sound model, one for the sequence to restore, one of flags, and a saved state. As no
 * fuzzer guesses a checksum, the flags can have parts of the state made right. */
#include <stddef.h>

#include "engine/context.h"
#include "formats/buffer.h"
#include "fuzz.h"

enum {
    OUTLINE = 1,  /* there are only records, with their tokens and positions; the rest is added */
    IDENTIFY = 2, /* the header gets the model's digest and the state's size */
    SEAL = 4,     /* the last bytes become the checksum */
    CUT = 8,      /* the bits from here up are how many 32nds of it are cut off first */
};
enum { SEQUENCES = 3, CONTEXT_LENGTH = 128, START_TOKENS = 20, MOST_LOGITS = 512 };

typedef struct subject {
    tn_model *model;
    tn_context *context;
    input start; /* what each input finds in the context */
} subject;

static input save(tn_context *context) {
    input state;
    MUST(tn_sequence_save(context, TN_ALL_SEQUENCES, (void **)&state.data, &state.length, &said));
    return state;
}

static void require_state(tn_context *context, input expected) {
    input state = save(context);
    REQUIRE(state.length == expected.length && memcmp(state.data, expected.data, state.length) == 0);
    free((char *)state.data);
}

static const subject *subject_for(uint8_t choice) {
    static subject subjects[UINT8_MAX];
    static uint32_t count;
    count = count ? count : count_fixtures("model");
    subject *self = &subjects[choice % count];
    if (self->model)
        return self;
    tn_context_options options = {.size = sizeof options,
                                  .context_length = CONTEXT_LENGTH,
                                  .sequence_count = SEQUENCES,
                                  .step_tokens = 8,
                                  .devices = "Reference"};
    tn_batch batch = {.size = sizeof batch, .count = START_TOKENS, .tokens = (tn_token[START_TOKENS]){1, 2, 3}};
    MUST(tn_model_open(fixture_path("model-%u", choice % count), 0, &self->model, &said));
    MUST(tn_context_create(usual_registry(), self->model, &options, &self->context, &said));
    MUST(tn_context_decode(self->context, &batch, &said));
    MUST(tn_sequence_copy(self->context, 0, 1, &said));
    self->start = save(self->context);
    return self;
}

static void append_zeros(tn__buffer *out, uint64_t count) {
    static const char zeros[1024];
    for (uint64_t piece; count; count -= piece)
        tn__buffer_append(out, zeros, piece = count < sizeof zeros ? count : sizeof zeros);
}

static void fill_outline(const subject *self, input outline, tn__buffer *out) {
    uint32_t record_count = 0;
    tn__buffer_append(out, self->start.data, sizeof(tn__state_header));
    for (tn__record record; outline.length >= sizeof record; record_count++) {
        memcpy(&record, outline.data, sizeof record);
        uint64_t wanted = sizeof record + 2 * sizeof(int32_t) * record.count;
        uint64_t given = wanted < outline.length ? wanted : outline.length;
        tn__buffer_append(out, outline.data, given);
        if (given == wanted && tn__most(record.shared_count, record.window_first) <= record.count)
            append_zeros(out, tn__record_bytes(&self->context->memory, &record) - given);
        outline = (input){outline.data + given, outline.length - given};
    }
    append_zeros(out, TN__DIGEST_BYTES);
    memcpy(out->data + offsetof(tn__state_header, record_count), &record_count, sizeof record_count);
}

static input make_state(const subject *self, uint8_t flags, input given) {
    tn__buffer out = {0};
    if (flags & OUTLINE) {
        fill_outline(self, given, &out);
        given = (input){out.data, out.length};
    }
    given.length -= given.length * (flags / CUT) / 32;
    char *data = copy_of(given);
    size_t length = given.length, digest_at = offsetof(tn__state_header, origin.model);
    free(out.data);
    if (flags & IDENTIFY && length >= sizeof(tn__state_header)) {
        memcpy(data + offsetof(tn__state_header, bytes), &(uint64_t){length}, sizeof(uint64_t));
        memcpy(data + digest_at, self->start.data + digest_at, TN__DIGEST_BYTES);
    }
    if (flags & SEAL && length >= TN__DIGEST_BYTES)
        MUST(tn__digest(data, length - TN__DIGEST_BYTES, (uint8_t *)data + length - TN__DIGEST_BYTES, &said));
    return (input){data, length};
}

static void check_tokens(const tn_context *context, uint32_t id) {
    tn_token tokens[CONTEXT_LENGTH];
    tn_sequence_info info = {.size = sizeof info};
    MUST(tn_sequence_get_info(context, id, &info, &said));
    REQUIRE(info.plain_count <= info.token_count && info.token_count <= CONTEXT_LENGTH);
    MUST(tn_sequence_get_tokens(context, id, tokens, &said));
    for (uint32_t i = 0; i < info.token_count; i++)
        REQUIRE(tokens[i] >= TN_NO_TOKEN && tokens[i] < (tn_token)context->architecture.vocabulary_size);
}

/* What was restored can be saved, edited and continued. */
static void use_state(tn_context *context, uint64_t random) {
    static float logits[MOST_LOGITS];
    for (uint32_t id = 0; id < SEQUENCES; id++)
        check_tokens(context, id);
    input saved = save(context);
    if (TAKES(tn_sequence_restore(context, TN_ALL_SEQUENCES, saved.data, saved.length, &said)))
        require_state(context, saved);
    free((char *)saved.data);
    uint32_t id = next_random(&random) % SEQUENCES;
    int32_t first = (int32_t)(next_random(&random) % CONTEXT_LENGTH);
    if (first % 4 == 0)
        TAKES(tn_sequence_remove(context, id, first, TN_NO_END, &said));
    if (first % 4 == 1)
        TAKES(tn_sequence_shift(context, id, first / 4, TN_NO_END, 3, &said));
    tn_batch batch = {.size = sizeof batch,
                      .count = 1,
                      .tokens = &(tn_token){5},
                      .sequences = &id,
                      .output_count = 1,
                      .logits = logits};
    TAKES(tn_context_decode(context, &batch, &said));
}

void fuzz_state(input given) {
    const subject *self = subject_for(take_byte(&given));
    uint32_t id = take_byte(&given) % (SEQUENCES + 1);
    uint8_t flags = take_byte(&given);
    tn_context *context = self->context;
    MUST(tn_sequence_restore(context, TN_ALL_SEQUENCES, self->start.data, self->start.length, &said));
    input state = make_state(self, flags, given);
    if (TAKES(
            tn_sequence_restore(context, id < SEQUENCES ? id : TN_ALL_SEQUENCES, state.data, state.length, &said)))
        use_state(context, seed_of(given));
    else
        require_state(context, self->start);
    free((char *)state.data);

    tn_context_info info = {.size = sizeof info};
    for (id = 0; id < SEQUENCES; id++)
        MUST(tn_sequence_erase(context, id, &said));
    tn_context_get_info(context, &info);
    REQUIRE(info.used_tokens == 0);
}
