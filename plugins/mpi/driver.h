/* The plugin, started. Rank 0 and the workers use different parts of it. */
#ifndef TENON_MPI_DRIVER_H
#define TENON_MPI_DRIVER_H

#include <stdlib.h>

#include "link.h"

/* No more than a host takes. */
#define TN__MOST_DEVICES 64

typedef struct tn__remote_device {
    uint32_t rank, index;
    bool is_near; /* on rank 0's machine */
    char machine[64];
    tn__offer offer;
    void *answers; /* to questions of planning; a tree of tsearch() */
} tn__remote_device;

/* A file of weights. In rank 0 there is one for each worker that was asked about it. */
typedef struct tn__copy {
    struct tn__copy *next;
    tn__file_facts facts;
    uint32_t rank;   /* in rank 0 */
    uint64_t handle; /* in rank 0: of the worker's copy if that is the same, or else 0 */
    int descriptor;  /* in a worker */
    char path[];
} tn__copy;

struct tn_driver {
    const tn_host *host;
    const tn_job_services *job;
    tn__link *link;
    tn__mailbox *front_door;
    pthread_mutex_t copies_lock, answers_lock;
    tn__copy *copies;
    uint32_t remote_count, local_count;
    tn__remote_device remote[TN__MOST_DEVICES];
    tn_local_device local[TN__MOST_DEVICES];
};

/* greeting.c. Rank 0 learns the workers' devices, and a worker lists its own and then tells of them. */
tn_status tn__meet_workers(tn_driver *driver, tn_error *error);
void tn__list_devices(tn_driver *driver);
tn_status tn__answer_hello(tn_driver *driver, const tn__message *request, tn__message **answer, tn_error *error);
tn_status tn__describe_local(const tn_local_device *device, tn_device_info *info, tn_error *error);
/* Turns what a worker says of a device into what rank 0 says. */
void tn__present(const tn__remote_device *device, tn_device_info *info);

/* copies.c. Gives the handle of the rank's copy of a file, or 0 if it has none that is the same. */
tn_status tn__find_copy(tn_driver *driver, uint32_t rank, const char *path, uint64_t *handle, tn_error *error);
tn_status tn__answer_look(tn_driver *driver, const tn__message *request, tn__message **answer, tn_error *error);
tn_status tn__answer_digest(tn_driver *driver, const tn__message *request, tn__message **answer, tn_error *error);
tn_status tn__read_copy(const tn__copy *copy, uint64_t offset, uint64_t count, void *to, tn_error *error);
void tn__release_copies(tn_driver *driver);

/* worker.c */
tn_status tn__serve(tn_driver *driver, tn_error *error);

/* For a worker's handlers, which give their answer or fail. */
static inline tn_status tn__give(tn__message **answer, tn__message *made, tn_error *error) {
    return (*answer = made) ? TN_OK : TN_FAIL_MEMORY(error);
}

#endif
