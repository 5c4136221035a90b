/* Measuring what the device can do at best. */
#include "session.h"

/* Far more than any cache holds. */
#define READ_BYTES (UINT64_C(1) << 30)
enum { ROUNDS = 5, SPIN_AMOUNT = 1 << 14, GROUPS_TO_A_UNIT = 32 };

/* Long enough to time well. A device that is slower than this is given less to do. */
#define ENOUGH_SECONDS 0.02

/* The best of a few rounds. */
static tn_status time_replays(tn_session *session, tn_gpu_recording *recording, double *seconds, tn_error *error) {
    *seconds = 1e9;
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t begin, end;
        /* The second is queued behind the first, so its time holds no wait for the host. */
        for (int i = 0; i < 2; i++)
            TN_TRY(tn__issue(session, TN__DRIVER->replay(session->queue, recording, error), NULL, error));
        TN_TRY(tn__wait(session, session->issued, TN_FOREVER, error));
        TN_TRY(tn__time(session, session->issued, &begin, &end, error));
        if (end > begin && (double)(end - begin) * 1e-9 < *seconds)
            *seconds = (double)(end - begin) * 1e-9;
    }
    return TN_OK;
}

static tn_status measure_rate(tn_session *session, const tn_gpu_dispatch *dispatch, double amount, double *rate,
                              tn_error *error) {
    tn_gpu_recording *recording;
    double seconds;
    TN_TRY(TN__DRIVER->record(session->queue, dispatch, 1, &recording, error));
    tn_status status = time_replays(session, recording, &seconds, error);
    tn__wait(session, session->issued, TN_FOREVER, NULL);
    TN__DRIVER->erase(session->queue, recording);
    *rate = amount / seconds;
    return status;
}

/* The dispatch's amount is its first argument. */
static tn_status measure_growing(tn_session *session, tn_gpu_dispatch dispatch, double amount, double *rate,
                                 tn_error *error) {
    uint32_t whole = dispatch.arguments[0];
    for (uint32_t divisor = 64;; divisor /= 4) {
        dispatch.arguments[0] = whole / divisor;
        dispatch.work = (uint64_t)(amount / divisor);
        TN_TRY(measure_rate(session, &dispatch, amount / divisor, rate, error));
        if (divisor == 1 || amount / divisor / *rate > ENOUGH_SECONDS)
            return TN_OK;
    }
}

static tn_status measure_both(tn_session *session, tn_gpu_memory *memory, uint64_t bytes, tn_limits *limits,
                              tn_error *error) {
    tn_gpu_dispatch dispatch = {.module = "limits",
                                .kernel = "read_memory",
                                .group_count = GROUPS_TO_A_UNIT * session->traits.unit_count,
                                .thread_count = GPU_THREADS,
                                .places[LIMITS_MEMORY].memory = memory,
                                .argument_bytes = sizeof(limits_arguments),
                                .arguments = {(uint32_t)(bytes / 16)}};
    TN_TRY(tn__issue(session, TN__DRIVER->zero(session->queue, dispatch.places[LIMITS_MEMORY], bytes, error), NULL,
                     error));
    TN_TRY(measure_growing(session, dispatch, (double)bytes, &limits->bytes_per_second, error));
    dispatch.kernel = "spin";
    dispatch.arguments[0] = SPIN_AMOUNT;
    double operations = 2.0 * SPIN_AMOUNT * SPIN_EACH * GPU_THREADS * dispatch.group_count;
    if (!session->traits.tuning || !session->traits.tuning->spin)
        return measure_growing(session, dispatch, operations, &limits->float_per_second, error);
    operations = session->traits.tuning->spin(&session->traits, &dispatch);
    return measure_rate(session, &dispatch, operations, &limits->float_per_second, error);
}

tn_status tn__measure(tn_session *session, tn_limits *limits, tn_error *error) {
    tn_limits full = {.size = sizeof full};
    tn_gpu_memory *memory = NULL;
    uint64_t bytes = READ_BYTES;
    tn_status status;
    while ((status = tn__allocate(session, bytes, &memory, error)) == TN_ERROR_DEVICE_MEMORY &&
           bytes > READ_BYTES / 16)
        bytes /= 2;
    if (status == TN_OK)
        status = measure_both(session, memory, bytes, &full, error);
    tn__release(session, &memory);
    tn_copy_sized(limits, &full);
    return status;
}
