/* Editing, saving and restoring the sequences of a context. A range is of positions, from `first` up to but not
 * including `end`. A call that is refused changes nothing, and TN_ERROR_UNSUPPORTED says that the model's memory
 * cannot do the thing exactly.
 *
 * A sequence is plain while it holds tokens at the positions 0, 1, 2... and has been edited only at its end. Such a
 * one can be computed again, which happens at its next use if a device was lost with its memory. Any other is then
 * lost: every use of it gives TN_ERROR_DEVICE_LOST, until it is cleared or replaced. */
#ifndef TENON_SEQUENCE_H
#define TENON_SEQUENCE_H

#include <tenon/context.h>

#ifdef __cplusplus
extern "C" {
#endif

/* For clearing, saving and restoring. */
#define TN_ALL_SEQUENCES UINT32_MAX

/* The end of a range that has none. */
#define TN_NO_END INT32_MAX

typedef struct tn_sequence_info {
    uint32_t size;
    uint32_t token_count;
    uint32_t plain_count;                  /* how many of them, from the first, are plain */
    int32_t first_position, last_position; /* -1 if it is empty */
} tn_sequence_info;

TN_EXPORT tn_status tn_sequence_get_info(const tn_context *context, uint32_t sequence, tn_sequence_info *info,
                                         tn_error *error);

/* Writes its `token_count` tokens, with TN_NO_TOKEN for an embedding. */
TN_EXPORT tn_status tn_sequence_get_tokens(const tn_context *context, uint32_t sequence, tn_token *tokens,
                                           tn_error *error);

/* Empties it. From then on it shares memory only with sequences of the same `salt`, which stands for whatever else
 * its results depend on, or for a user whose prompts must stay private. The salt is 0 at first. */
TN_EXPORT tn_status tn_sequence_clear(tn_context *context, uint32_t sequence, uint64_t salt, tn_error *error);

/* Empties it, and takes from the prefix cache those of its pages that no other sequence holds. */
TN_EXPORT tn_status tn_sequence_erase(tn_context *context, uint32_t sequence, tn_error *error);

/* Clears all the others. */
TN_EXPORT tn_status tn_sequence_keep(tn_context *context, uint32_t sequence, tn_error *error);

/* Replaces `to` with a fork of `from`. They share memory until they differ. */
TN_EXPORT tn_status tn_sequence_copy(tn_context *context, uint32_t from, uint32_t to, tn_error *error);

/* The other tokens keep their positions. Removing the end of a plain sequence always works: windowed and recurrent
 * layers go back to a checkpoint, and the next use computes the rest. Recurrent layers can remove nothing else. */
TN_EXPORT tn_status tn_sequence_remove(tn_context *context, uint32_t sequence, int32_t first, int32_t end,
                                       tn_error *error);

/* Add to the positions in a range, or divide them and round down. The tokens must stay in order, and none that has
 * left a window may come back into it. */
TN_EXPORT tn_status tn_sequence_shift(tn_context *context, uint32_t sequence, int32_t first, int32_t end,
                                      int32_t distance, tn_error *error);
TN_EXPORT tn_status tn_sequence_divide(tn_context *context, uint32_t sequence, int32_t first, int32_t end,
                                       int32_t divisor, tn_error *error);

/* A saved state suits any context of the same model and cache types, on any devices. Free `data` with free(). A
 * failure leaves the file at `path` as it was. */
TN_EXPORT tn_status tn_sequence_save(tn_context *context, uint32_t sequence, void **data, size_t *bytes,
                                     tn_error *error);
TN_EXPORT tn_status tn_sequence_save_file(tn_context *context, uint32_t sequence, const char *path,
                                          tn_error *error);

/* Replaces a sequence with any one that was saved, or all with all, each under its own id and with its
 * saved salt. Those that the state lacks are emptied, and keep their salts. TN_ERROR_FORMAT refuses a state that is
 * damaged, cut short, or of another model or cache type. */
TN_EXPORT tn_status tn_sequence_restore(tn_context *context, uint32_t sequence, const void *data, size_t bytes,
                                        tn_error *error);
TN_EXPORT tn_status tn_sequence_restore_file(tn_context *context, uint32_t sequence, const char *path,
                                             tn_error *error);

#ifdef __cplusplus
}
#endif

#endif
