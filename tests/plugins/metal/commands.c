/* Queues, command buffers and encoders. Work runs as late as Metal may run it: when it is waited for, when it has
 * been asked after a few times, or when later work needs one of its buffers. */
#include <time.h>

#include "objects.h"

enum { NOT_ENQUEUED = 0, COMMITTED = 2, COMPLETED = 4, FAILED = 5 };
enum { PLACES = 16, MOST_BYTES = 512, POLLS = 3, MOST_PENDING = 256 };

typedef struct queue_state {
    unsigned long most_count, pending_count;
    id pending[MOST_PENDING]; /* oldest first */
} queue_state;

/* A launch if it has a kernel, or else a copy, or without `from` a fill. */
typedef struct command {
    const kernel_state *kernel;
    uint32_t group_count;
    _Alignas(16) char bytes[BUFFER_INDICES][MOST_BYTES];
    char *to;
    const char *from;
    size_t size;
    int value;
} command;

/* It keeps its queue first, and then what its commands use. */
typedef struct commands_state {
    int status, polls, fault;
    bool is_encoding;
    double end_time;
    command *commands;
    size_t count;
} commands_state;

/* It keeps its command buffer first, and then the buffers that it has been told of. */
typedef struct encoder_state {
    bool has_ended;
    command next;
    size_t lengths[BUFFER_INDICES];
} encoder_state;

static bool share_a_buffer(id a, id b) {
    for (size_t i = 0; i < a->kept_count; i++)
        for (size_t j = 0; j < b->kept_count && a->kept[i]->kind == &buffer_kind; j++)
            if (a->kept[i] == b->kept[j])
                return true;
    return false;
}

static void run(command *self) {
    if (self->kernel && self->kernel->run)
        self->kernel->run(self->kernel->constants, (void *[]){self->bytes[0], self->bytes[1]}, self->group_count,
                          (uint32_t)self->kernel->thread_count);
    else if (self->from)
        memcpy(self->to, self->from, self->size);
    else if (self->to)
        memset(self->to, self->value, self->size);
}

static void complete(id self) {
    commands_state *state = self->state;
    queue_state *queue = self->kept[0]->state;
    size_t at = 0;
    while (queue->pending[at] != self) {
        if (share_a_buffer(self, queue->pending[at])) {
            complete(queue->pending[at]);
            at = 0;
        } else {
            at++;
        }
    }
    for (size_t i = 0; i < state->count && !state->fault; i++)
        run(&state->commands[i]);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    state->end_time = (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
    state->status = state->fault ? FAILED : COMPLETED;
    while (self->kept_count > 1)
        release(self->kept[--self->kept_count]);
    memmove(&queue->pending[at], &queue->pending[at + 1], (--queue->pending_count - at) * sizeof(id));
    release(self);
}

static void add(id encoder, const command *next) {
    REQUIRE(!((encoder_state *)encoder->state)->has_ended);
    commands_state *state = encoder->kept[0]->state;
    /* NOLINTNEXTLINE(bugprone-suspicious-realloc-usage): failing ends the process */
    state->commands = realloc(state->commands, (state->count + 1) * sizeof *next);
    state->commands[state->count++] = *next;
}

static const buffer_state *take(id encoder, id buffer) {
    const buffer_state *state = state_of(buffer, &buffer_kind);
    REQUIRE(buffer->device == encoder->device);
    keep(encoder, keep(encoder->kept[0], buffer));
    return state;
}

static char *range_of(id encoder, id buffer, unsigned long offset, unsigned long size) {
    const buffer_state *state = take(encoder, buffer);
    REQUIRE(offset % 4 == 0 && size % 4 == 0 && size > 0 && offset + size <= state->length);
    return state->address + offset;
}

static void end_encoding(id self, SEL selector) {
    (void)selector;
    encoder_state *state = self->state;
    REQUIRE(!state->has_ended);
    state->has_ended = true;
    ((commands_state *)self->kept[0]->state)->is_encoding = false;
}

static void encoder_finish(id self) {
    REQUIRE(((encoder_state *)self->state)->has_ended);
}

static void copy(id self, SEL selector, id from, unsigned long from_offset, id to, unsigned long to_offset,
                 unsigned long size) {
    CALL("%lu", size);
    REQUIRE(from != to || from_offset + size <= to_offset || to_offset + size <= from_offset);
    add(self, &(command){.from = range_of(self, from, from_offset, size),
                         .to = range_of(self, to, to_offset, size),
                         .size = size});
}

static void fill(id self, SEL selector, id buffer, NSRange range, uint8_t value) {
    CALL("%lu", range.length);
    add(self, &(command){.to = range_of(self, buffer, range.location, range.length),
                         .size = range.length,
                         .value = value});
}

static const kind blit_kind = {
    "MTLBlitCommandEncoder",
    METHODS(METHOD(copy, "copyFromBuffer:sourceOffset:toBuffer:destinationOffset:size:", copy),
            METHOD(fill, "fillBuffer:range:value:", fill), METHOD(end_encoding, "endEncoding", end_encoding)),
    sizeof(encoder_state), encoder_finish};

static void use_resources(id self, SEL selector, const id *resources, unsigned long count, unsigned long usage) {
    CALL("%lu", count);
    REQUIRE(count > 0 && usage == 3);
    for (unsigned long i = 0; i < count; i++)
        take(self, resources[i]);
}

static void set_pipeline(id self, SEL selector, id pipeline) {
    (void)selector;
    ((encoder_state *)self->state)->next.kernel = state_of(pipeline, &pipeline_kind);
    REQUIRE(keep(self->kept[0], pipeline)->device == self->device);
}

static void set_bytes(id self, SEL selector, const void *bytes, unsigned long length, unsigned long index) {
    (void)selector;
    encoder_state *state = self->state;
    REQUIRE(index < BUFFER_INDICES && length <= MOST_BYTES);
    memcpy(state->next.bytes[index], bytes, state->lengths[index] = length);
}

static bool is_resident(id encoder, uint64_t address) {
    for (size_t i = 1; i < encoder->kept_count; i++) {
        const buffer_state *buffer = encoder->kept[i]->state;
        if (address - (uintptr_t)buffer->address < buffer->length)
            return true;
    }
    return false;
}

static void dispatch(id self, SEL selector, MTLSize groups, MTLSize threads) {
    encoder_state *state = self->state;
    const kernel_state *kernel = state->next.kernel;
    uint64_t places[PLACES];
    uint32_t range[2];
    memcpy(places, state->next.bytes[0], sizeof places);
    memcpy(range, state->next.bytes[1], sizeof range);
    CALL("%s %u %lu %u", kernel->name, range[0], groups.width, range[1]);
    REQUIRE(state->lengths[0] == sizeof places + 192 && state->lengths[1] == sizeof range);
    REQUIRE(groups.width > 0 && range[0] + groups.width <= range[1] && groups.height * groups.depth == 1);
    REQUIRE(threads.width == kernel->thread_count && threads.width <= kernel->most_threads);
    REQUIRE(threads.height * threads.depth == 1);
    for (int i = 0; i < PLACES; i++)
        REQUIRE(!places[i] || is_resident(self, places[i]));
    state->next.group_count = (uint32_t)groups.width;
    add(self, &state->next);
}

static const kind compute_kind = {"MTLComputeCommandEncoder",
                                  METHODS(METHOD(use_resources, "useResources:count:usage:", use_resources),
                                          METHOD(set_pipeline, "setComputePipelineState:", set_pipeline),
                                          METHOD(set_bytes, "setBytes:length:atIndex:", set_bytes),
                                          METHOD(dispatch, "dispatchThreadgroups:threadsPerThreadgroup:", dispatch),
                                          METHOD(end_encoding, "endEncoding", end_encoding)),
                                  sizeof(encoder_state), encoder_finish};

static id make_encoder(id self, SEL selector) {
    commands_state *state = self->state;
    REQUIRE(state->status == NOT_ENQUEUED && !state->is_encoding);
    if (CALL("-"))
        return nil;
    state->is_encoding = true;
    id made = create(*(const char *)selector == 'b' ? &blit_kind : &compute_kind, self->device);
    keep(made, self);
    return autorelease(made);
}

/* A fault here is that of the work. */
static void commit(id self, SEL selector) {
    commands_state *state = self->state;
    queue_state *queue = self->kept[0]->state;
    REQUIRE(state->status == NOT_ENQUEUED && !state->is_encoding);
    state->fault = CALL("%zu", state->count);
    state->status = COMMITTED;
    self->references++;
    queue->pending[queue->pending_count++] = self;
}

static void wait_for(id self, SEL selector) {
    CALL("-");
    int status = ((commands_state *)self->state)->status;
    REQUIRE(status != NOT_ENQUEUED);
    if (status == COMMITTED)
        complete(self);
}

static unsigned long status_of(id self, SEL selector) {
    (void)selector;
    commands_state *state = self->state;
    if (state->status == COMMITTED && ++state->polls > POLLS)
        complete(self);
    return (unsigned long)state->status;
}

static id error_of(id self, SEL selector) {
    (void)selector;
    const commands_state *state = self->state;
    id error = nil;
    if (state->status == FAILED)
        fail(&error, state->fault, "the vendor's words");
    return error;
}

static double end_time(id self, SEL selector) {
    (void)selector;
    const commands_state *state = self->state;
    REQUIRE(state->status == COMPLETED);
    return state->end_time;
}

static void commands_finish(id self) {
    free(((commands_state *)self->state)->commands);
}

static const kind commands_kind = {
    "MTLCommandBuffer",
    METHODS(METHOD(compute_encoder, "computeCommandEncoder", make_encoder),
            METHOD(blit_encoder, "blitCommandEncoder", make_encoder), METHOD(commit, "commit", commit),
            METHOD(wait, "waitUntilCompleted", wait_for), METHOD(status, "status", status_of),
            METHOD(error, "error", error_of), METHOD(end_time, "GPUEndTime", end_time)),
    sizeof(commands_state), commands_finish};

static id command_buffer(id self, SEL selector) {
    const queue_state *state = self->state;
    REQUIRE(state->pending_count < state->most_count);
    if (CALL("%lu", state->pending_count))
        return nil;
    id made = create(&commands_kind, self->device);
    keep(made, self);
    return autorelease(made);
}

static const kind queue_kind = {"MTLCommandQueue", METHODS(METHOD(command_buffer, "commandBuffer", command_buffer)),
                                sizeof(queue_state), NULL};

id new_queue(id self, SEL selector, unsigned long most_count) {
    REQUIRE(most_count > 0 && most_count <= MOST_PENDING);
    if (CALL("%lu", most_count))
        return nil;
    id made = create(&queue_kind, self->device);
    ((queue_state *)made->state)->most_count = most_count;
    return made;
}
