/* Where a worker gets a weight: from its own copy of the file, or piece by piece from rank 0. Neither offers a
 * mapping, so a device holds just the bytes that it planned for. */
#include "executor.h"

enum { MOST_SAMPLE_BYTES = 512 };

static tn_status read_own(void *user, uint64_t offset, uint64_t count, void *to, tn_error *error) {
    const tn__weight *weight = user;
    return tn__read_copy(weight->copy, weight->source.offset + offset, count, to, error);
}

static tn_status read_remote(void *user, uint64_t offset, uint64_t count, void *to, tn_error *error) {
    const tn__weight *weight = user;
    for (uint64_t done = 0, piece; done < count; done += piece) {
        piece = tn__least(count - done, weight->piece_bytes);
        tn__message *answer,
            *request = tn__words(weight->link, TN__READ, weight->remote_source, offset + done, piece);
        TN_TRY(tn__ask(weight->link, 0, weight->mailbox, request, piece, &answer, error));
        memcpy((uint8_t *)to + done, answer->body, piece);
        tn__message_destroy(weight->link, answer);
    }
    return TN_OK;
}

/* The files were compared by their paths, and rank 0's may have been replaced since it opened the model. */
static bool has_sample(const tn__copy *copy, const tn__message *request) {
    uint8_t own[MOST_SAMPLE_BYTES];
    uint64_t count = request->bytes - sizeof(tn_value);
    return count <= sizeof own && tn__read_copy(copy, request->header.words[2], count, own, NULL) == TN_OK &&
           memcmp(own, request->body + sizeof(tn_value), count) == 0;
}

void tn__find_source(tn__weight *weight, tn__link *link, const tn__message *request) {
    const tn__copy *copy = tn__handle(request->header.words[1]);
    uint64_t block_bytes = tn_type_describe(((const tn_value *)request->body)->type).block_bytes;
    *weight = (tn__weight){.source = {.size = sizeof(tn_source), .user = weight, .read = read_remote},
                           .link = link,
                           .mailbox = request->header.from,
                           .remote_source = request->header.words[0],
                           .piece_bytes = TN__PIECE_BYTES - (block_bytes ? TN__PIECE_BYTES % block_bytes : 0)};
    if (!copy || !has_sample(copy, request))
        return;
    weight->copy = copy;
    weight->source.path = copy->path;
    weight->source.offset = request->header.words[2];
    weight->source.read = read_own;
}
