#include "history.h"

#include <stdlib.h>

tn_status read_sequence(const job *self, tn_sequence_info *info, tn_token **tokens, tn_error *error) {
    *info = (tn_sequence_info){.size = sizeof *info};
    TN_TRY(tn_sequence_get_info(self->context, 0, info, error));
    if (!(*tokens = malloc((info->token_count + 1) * sizeof **tokens)))
        return TN_FAIL_MEMORY(error);
    return tn_sequence_get_tokens(self->context, 0, *tokens, error);
}

/* The last token is left out, since it must be computed for its logits and not every memory can go back by one. */
tn_status use_prompt_cache(job *self, size_t *held, tn_error *error) {
    const options *given = &self->options;
    size_t wanted = self->token_count - 1, same = 0;
    tn_status status = tn_sequence_restore_file(self->context, 0, given->prompt_cache, error);
    bool is_new = status == TN_ERROR_NOT_FOUND && !given->prompt_cache_read_only;
    TN_TRY(is_new ? TN_OK : status);

    tn_sequence_info info;
    tn_token *tokens = NULL;
    status = read_sequence(self, &info, &tokens, error);
    while (status == TN_OK && same < wanted && same < info.plain_count && tokens[same] == self->tokens[same])
        same++;
    free(tokens);
    TN_TRY(status);
    /* In a sequence that was edited, positions may repeat, and then they cannot say where to cut. */
    if (info.plain_count < info.token_count)
        same = 0;
    TN_TRY(tn_sequence_remove(self->context, 0, (int32_t)same, TN_NO_END, error));
    *held = same;
    if (given->prompt_cache_read_only || (!is_new && same == wanted && info.token_count == wanted))
        return TN_OK;
    *held = wanted;
    TN_TRY(decode_tokens(self, self->tokens + same, wanted - same, 0, error));
    return tn_sequence_save_file(self->context, 0, given->prompt_cache, error);
}

static tn_status forget_half(job *self, tn_token *tokens, int32_t count, tn_error *error) {
    int64_t asked = self->options.keep + (self->tokens[0] == tn_tokenizer_added_bos(self->tokenizer));
    if (self->options.keep < 0 || asked > (int64_t)self->token_count)
        asked = (int64_t)self->token_count;
    if (asked >= count)
        return TN_FAIL(error, TN_ERROR_FULL,
                       "the context of %d tokens is full of those that --keep keeps; keep fewer", count);
    int32_t kept = (int32_t)asked, gone = (count - kept + 1) / 2;
    tn_status status = self->info.can_shift ? tn_sequence_remove(self->context, 0, kept, kept + gone, error)
                                            : TN_ERROR_UNSUPPORTED;
    if (status == TN_OK)
        status = tn_sequence_shift(self->context, 0, kept + gone, TN_NO_END, -gone, error);
    if (status != TN_ERROR_UNSUPPORTED)
        return status;
    say(TN_LOG_DEBUG, "this memory cannot be shifted, so the tokens that stay are computed again");
    memmove(tokens + kept, tokens + kept + gone, (size_t)(count - kept - gone) * sizeof *tokens);
    TN_TRY(tn_sequence_clear(self->context, 0, 0, error));
    return decode_tokens(self, tokens, (size_t)(count - gone), 0, error);
}

tn_status shift_context(job *self, tn_error *error) {
    tn_sequence_info info;
    tn_token *tokens = NULL;
    tn_status status = read_sequence(self, &info, &tokens, error);
    if (status == TN_OK)
        status = forget_half(self, tokens, (int32_t)info.token_count, error);
    free(tokens);
    return status;
}
