/* A queue is a stream of its own in the card's context; a fence is an event. */
#include "stream.h"

#define NON_BLOCKING 1 /* a stream that does not wait for the default one */
#define PORTABLE 1     /* memory that is pinned for every context */

tn_status enter(tn_gpu_queue *queue, tn_error *error) {
    return check(queue->api, queue->api->enter(queue->card->context), "cannot select the device", error);
}

/* Calls a function of the library in the queue's context. */
#define CALL(doing, call)                                                                                          \
    (enter(queue, error) == TN_OK ? check(queue->api, queue->api->call, doing, error) : TN_ERROR_DEVICE_LOST)

static tn_status open_card(const vendor_api *api, gpu_card *card, tn_error *error) {
    if (card->is_open)
        return TN_OK;
    if (!card->modules && !(card->modules = calloc(tn_gpu_module_count, sizeof(vendor_module))))
        return TN_FAIL_MEMORY(error);
    TN_TRY(check(api, vendor_open(api, card), "cannot make a context", error));
    card->is_open = true;
    return TN_OK;
}

static tn_status open_queue(tn_gpu_platform *platform, uint32_t device, tn_gpu_queue **made, tn_error *error) {
    tn_gpu_queue *queue = malloc(sizeof *queue);
    if (!queue)
        return TN_FAIL_MEMORY(error);
    *queue = (tn_gpu_queue){.platform = platform, .api = &platform->api, .card = &platform->cards[device]};
    pthread_mutex_lock(&queue->card->lock);
    tn_status status = open_card(queue->api, queue->card, error);
    pthread_mutex_unlock(&queue->card->lock);
    if (status == TN_OK)
        status = CALL("cannot make a stream", create_stream(&queue->stream, NON_BLOCKING));
    if (status == TN_OK)
        *made = queue;
    else
        free(queue);
    return status;
}

static void close_queue(tn_gpu_queue *queue) {
    enter(queue, NULL);
    queue->api->destroy_stream(queue->stream);
    free(queue);
}

static tn_status allocate(tn_gpu_queue *queue, uint64_t bytes, tn_gpu_memory **made, tn_error *error) {
    tn_gpu_memory *memory = malloc(sizeof *memory);
    if (!memory)
        return TN_FAIL_MEMORY(error);
    memory->card = queue->card;
    tn_status status = CALL("cannot allocate", allocate(&memory->address, bytes));
    if (status == TN_OK)
        *made = memory;
    else
        free(memory);
    return status;
}

static void release(tn_gpu_queue *queue, tn_gpu_memory *memory) {
    enter(queue, NULL);
    queue->api->release(memory->address);
    free(memory);
}

static tn_status allocate_pinned(tn_gpu_queue *queue, uint64_t bytes, void **memory, tn_error *error) {
    tn_status status = CALL("cannot pin host memory", allocate_pinned(memory, bytes, PORTABLE));
    return status == TN_ERROR_DEVICE_MEMORY ? TN_ERROR_HOST_MEMORY : status;
}

static void release_pinned(tn_gpu_queue *queue, void *memory) {
    enter(queue, NULL);
    queue->api->release_pinned(memory);
}

static vendor_address address_of(tn_gpu_place place) {
    return place.memory->address + place.offset;
}

static tn_status upload(tn_gpu_queue *queue, tn_gpu_place to, const void *from, uint64_t bytes, tn_error *error) {
    return CALL("cannot upload", upload(address_of(to), (void *)from, bytes, queue->stream));
}

static tn_status download(tn_gpu_queue *queue, void *to, tn_gpu_place from, uint64_t bytes, tn_error *error) {
    return CALL("cannot download", download(to, address_of(from), bytes, queue->stream));
}

static tn_status zero(tn_gpu_queue *queue, tn_gpu_place to, uint64_t bytes, tn_error *error) {
    return CALL("cannot clear memory", fill(address_of(to), 0, bytes, queue->stream));
}

/* Where this fails, the vendor copies through the host by itself. */
static void reach_peer(tn_gpu_queue *queue, const gpu_card *peer) {
    gpu_card *card = queue->card;
    uint64_t bit = (uint64_t)1 << (peer - queue->platform->cards);
    int reaches = 0;
    pthread_mutex_lock(&card->lock);
    if (!(card->peers_tried & bit) && !queue->api->can_reach(&reaches, card->ordinal, peer->ordinal) && reaches)
        queue->api->reach(peer->context, 0);
    card->peers_tried |= bit;
    pthread_mutex_unlock(&card->lock);
}

static tn_status copy(tn_gpu_queue *queue, tn_gpu_place to, tn_gpu_place from, uint64_t bytes, tn_error *error) {
    const gpu_card *peer = from.memory->card;
    if (peer == queue->card)
        return CALL("cannot copy", copy(address_of(to), address_of(from), bytes, queue->stream));
    TN_TRY(enter(queue, error));
    reach_peer(queue, peer);
    return CALL("cannot copy between devices", copy_peer(address_of(to), queue->card->context, address_of(from),
                                                         peer->context, bytes, queue->stream));
}

static tn_status create_fence(tn_gpu_queue *queue, tn_gpu_fence **fence, tn_error *error) {
    vendor_event event = NULL;
    TN_TRY(CALL("cannot make an event", create_event(&event, 0)));
    *fence = (tn_gpu_fence *)event;
    return TN_OK;
}

static void destroy_fence(tn_gpu_queue *queue, tn_gpu_fence *fence) {
    enter(queue, NULL);
    queue->api->destroy_event((vendor_event)fence);
}

static tn_status signal_fence(tn_gpu_queue *queue, tn_gpu_fence *fence, tn_error *error) {
    return CALL("cannot record an event", record_event((vendor_event)fence, queue->stream));
}

static tn_status await(tn_gpu_queue *queue, tn_gpu_fence *fence, bool blocks, tn_error *error) {
    TN_TRY(enter(queue, error));
    vendor_result result = (blocks ? queue->api->await_event : queue->api->query_event)((vendor_event)fence);
    if (result == VENDOR_NOT_READY)
        return TN_FAIL(error, TN_ERROR_TIMEOUT, "the work has not ended yet");
    return check(queue->api, result, "the work failed", error);
}

static tn_status elapsed(tn_gpu_queue *queue, tn_gpu_fence *from, tn_gpu_fence *to, uint64_t *ns, tn_error *error) {
    float milliseconds = 0;
    TN_TRY(CALL("cannot time the work", time_events(&milliseconds, (vendor_event)from, (vendor_event)to)));
    *ns = milliseconds > 0 ? (uint64_t)(milliseconds * 1e6) : 0;
    return TN_OK;
}

const tn_gpu_driver tn_gpu_this_driver = {
    .start = platform_start,
    .stop = platform_stop,
    .describe = platform_describe,
    .open = open_queue,
    .close = close_queue,
    .allocate = allocate,
    .release = release,
    .allocate_pinned = allocate_pinned,
    .release_pinned = release_pinned,
    .record = recording_create,
    .erase = recording_erase,
    .replay = recording_replay,
    .upload = upload,
    .download = download,
    .zero = zero,
    .copy = copy,
    .create_fence = create_fence,
    .destroy_fence = destroy_fence,
    .signal = signal_fence,
    .await = await,
    .elapsed = elapsed,
};
