/* The calls of tenon/sequence.h. */
#include "driver.h"

static tn_status describe(driver *self, uint32_t id, tn_error *error) {
    tn_sequence_info info = {.size = sizeof info};
    TN_TRY(tn_sequence_get_info(self->context, id, &info, error));
    tn_token *tokens = room(self, info.token_count * sizeof *tokens);
    TN_TRY(tn_sequence_get_tokens(self->context, id, tokens, error));
    fwrite(tokens, sizeof *tokens, info.token_count, self->payload);
    answer(self, json_pack("{si si si}", "plain_count", info.plain_count, "first", info.first_position, "last",
                           info.last_position));
    return TN_OK;
}

static tn_status save(driver *self, uint32_t id, tn_error *error) {
    void *data;
    size_t bytes;
    TN_TRY(tn_sequence_save(self->context, id, &data, &bytes, error));
    fwrite(data, 1, bytes, self->payload);
    free(data);
    return TN_OK;
}

bool drive_sequences(driver *self, const char *call, tn_status *status, tn_error *error) {
    tn_context *context = self->context;
    uint32_t id = number(self, "sequence");
    int32_t first = (int32_t)number(self, "first"), end = (int32_t)number(self, "end");
    int32_t by = (int32_t)number(self, "by");
#define CALL(name, outcome)                                                                                        \
    if (strcmp(call, name) == 0)                                                                                   \
    return *status = (outcome), true
    CALL("sequence", describe(self, id, error));
    CALL("clear", tn_sequence_clear(context, id, number(self, "salt"), error));
    CALL("keep", tn_sequence_keep(context, id, error));
    CALL("copy", tn_sequence_copy(context, id, number(self, "to"), error));
    CALL("remove", tn_sequence_remove(context, id, first, end, error));
    CALL("shift", tn_sequence_shift(context, id, first, end, by, error));
    CALL("divide", tn_sequence_divide(context, id, first, end, by, error));
    CALL("save", save(self, id, error));
    CALL("save_file", tn_sequence_save_file(context, id, text(self, "path"), error));
    CALL("restore", tn_sequence_restore(context, id, self->given, self->given_bytes, error));
    CALL("restore_file", tn_sequence_restore_file(context, id, text(self, "path"), error));
#undef CALL
    return false;
}
