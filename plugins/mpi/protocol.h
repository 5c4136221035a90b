/* What rank 0 and its workers say to each other. A message is a header and a body, in the byte order of both. Ranks
 * trust one another: an object's handle is its address in the worker.
 *
 *   request        words                              body                  answer's words      answer's body
 *   HELLO                                             the greeting          devices             greeting, offers
 *   DESCRIBE       device                                                                      tn_device_info
 *   LOOK                                              tn__file_facts, paths tn__likeness, copy  its path
 *   DIGEST         copy                                                                         its digest
 *   OPEN           device, threads, flags                                   the session's mailbox
 *
 * These go to a session's mailbox:
 *
 *   SUPPORTS                                          a graph of one node
 *   LAY_OUT        uses                               tn_value, then for each use its operand and such a graph
 *                                                                           layout, bytes
 *   COMPILE                                           a graph               program, scratch bytes
 *   PACK           source or 0, copy or 0, offset     tn_value, a sample    resident
 *   CREATE_BUFFER  bytes                                                    buffer
 *   BIND           program, scratch                   tn_binding each       instance
 *   MEASURE                                                                                     tn_limits
 *   DESTROY_*      the object                                               (no answer)
 *   CLOSE
 *   RUN            after, instance                    the counts            begin, end
 *   UPLOAD         after, buffer, offset              the bytes             begin, end
 *   DOWNLOAD       after, buffer, offset, bytes                             begin, end          the bytes
 *
 * `after` has bit n set if the work needs the success of that n + 1 before it. A worker sends one request, READ
 * (source, offset, bytes), to the session that packs. An answer with a failure has the message as its body. */
#ifndef TENON_MPI_PROTOCOL_H
#define TENON_MPI_PROTOCOL_H

#include <tenon/worker.h>

/* Raise it with any change here. The header and the first four kinds never change, so a mismatch can be told. */
#define TN__PROTOCOL 2

enum {
    TN__ANSWER,
    TN__HELLO,
    TN__BEAT, /* says only that the sender lives */
    TN__END,  /* the last that a rank sends */
    TN__DESCRIBE,
    TN__LOOK,
    TN__DIGEST,
    TN__OPEN,
    TN__SUPPORTS,
    TN__LAY_OUT,
    TN__COMPILE,
    TN__PACK,
    TN__CREATE_BUFFER,
    TN__BIND,
    TN__MEASURE,
    TN__DESTROY_PROGRAM,
    TN__DESTROY_RESIDENT,
    TN__DESTROY_BUFFER,
    TN__DESTROY_INSTANCE,
    TN__CLOSE,
    TN__RUN,
    TN__UPLOAD,
    TN__DOWNLOAD,
    TN__READ,
    TN__PROGRESS, /* comes before the answer to DIGEST, for as long as the reading goes on */
};

/* The mailbox that a worker has from the start. */
#define TN__FRONT_DOOR 1

typedef struct tn__header {
    uint32_t kind;
    tn_status status;
    uint32_t to, from; /* mailboxes; `from` is 0 if no answer is wanted */
    uint64_t sent_ns;  /* by the sender's clock */
    uint64_t words[4];
} tn__header;

/* Transfers and reads of weights are cut to this, so that none keeps a slow link from carrying beats. */
#define TN__PIECE_BYTES (8u << 20)
#define TN__MOST_BODY_BYTES (1u << 30)
#define TN__MOST_SYMBOLS 16

typedef struct tn__greeting {
    char version[96];
    char machine[64];
} tn__greeting;

/* A worker's device. */
typedef struct tn__offer {
    tn_device_info info;
    char plugin[48];
    uint64_t identity;
} tn__offer;

typedef struct tn__file_facts {
    uint64_t bytes, inode;
    int64_t times[4]; /* of the last write, and of the last change of any kind */
} tn__file_facts;

typedef enum tn__likeness { TN__ABSENT, TN__OTHER_SIZE, TN__SAME_SIZE, TN__SAME_FILE } tn__likeness;

static inline uint64_t tn__word(const void *handle) {
    return (uintptr_t)handle;
}

static inline void *tn__handle(uint64_t word) {
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): it was one before it travelled */
    return (void *)(uintptr_t)word;
}

#endif
