/* Requests are served in the order of their arrival: the oldest gets its prompt computed first, and the newest is
 * the first to give up its memory. What it had stays in the prefix cache for as long as there is room. */
#include <stdlib.h>
#include <tenon/engine.h>

#include "engine/context.h"
#include "sampling/sampler.h"

typedef struct task {
    struct task *next; /* while it waits */
    tn_request request;
    uint64_t id;
    uint32_t sequence;
    uint32_t count; /* of `tokens`: the prompt, and the reply so far */
    uint32_t fed;   /* of those, the ones in its sequence */
    uint32_t piece; /* and the ones in this batch */
    uint32_t reused_count;
    bool ended;
    tn_token tokens[];
} task;

struct tn_engine {
    tn_context *context;
    uint32_t sequence_count;
    task **running;
    uint32_t *idle; /* the ids of sequences, from `running_count` on, the last to be used first */
    uint32_t running_count, waiting_count;
    task *waiting, **waiting_end;
    bool stalled;    /* the first that waits has no room, and will have none until another ends */
    bool delivering; /* so a request that ends must stay where it is for now */
    uint64_t last_id, eviction_count;
    /* Of a batch: */
    uint32_t capacity;
    tn_token *tokens, *best_tokens;
    uint32_t *sequences, *outputs;
    float *logits, *best_logits;
};

tn_status tn_engine_create(tn_context *context, uint32_t sequence_count, tn_engine **engine, tn_error *error) {
    size_t count = sequence_count ? sequence_count : context->sequence_count, best = context->shape.best_count + 1;
    *engine = NULL;
    TN_TRY(tn__check_id(context, (uint32_t)count - 1, error));
    if (context->architecture.gives_embeddings)
        return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "%s: it gives embeddings, and no tokens", context->model->path);
    tn_engine *made = malloc(sizeof *made);
    if (!made)
        return TN_FAIL_MEMORY(error);
    size_t capacity = context->placer.subject.step_tokens + count;
    *made = (tn_engine){.context = context,
                        .sequence_count = (uint32_t)count,
                        .running = calloc(count, sizeof(task *)),
                        .idle = calloc(count, sizeof(uint32_t)),
                        .waiting_end = &made->waiting,
                        .capacity = (uint32_t)capacity,
                        .tokens = calloc(capacity, sizeof(tn_token)),
                        .best_tokens = calloc(count * best, sizeof(tn_token)),
                        .sequences = calloc(capacity, sizeof(uint32_t)),
                        .outputs = calloc(count, sizeof(uint32_t)),
                        .logits = calloc(count * context->architecture.vocabulary_size, sizeof(float)),
                        .best_logits = calloc(count * best, sizeof(float))};
    if (!made->running || !made->idle || !made->tokens || !made->best_tokens || !made->sequences ||
        !made->outputs || !made->logits || !made->best_logits) {
        tn_engine_destroy(made);
        return TN_FAIL_MEMORY(error);
    }
    for (uint32_t i = 0; i < count; i++)
        tn_sequence_clear(context, made->idle[i] = i, 0, NULL);
    *engine = made;
    return TN_OK;
}

static task *stop_waiting(tn_engine *engine, task **link) {
    task *found = *link;
    if (!(*link = found->next))
        engine->waiting_end = link;
    engine->waiting_count--;
    return found;
}

/* Lets go of the running requests that have ended. */
static void sweep(tn_engine *engine) {
    uint32_t kept = 0, before = engine->running_count;
    for (uint32_t i = 0; i < before; i++) {
        task *next = engine->running[i];
        if (!next->ended) {
            engine->running[kept++] = next;
            continue;
        }
        engine->idle[--engine->running_count] = next->sequence;
        tn__memory *memory = &engine->context->memory;
        tn__sequence *sequence = &memory->sequences[next->sequence];
        if (next->request.flags & TN_REQUEST_KEEP)
            tn__keep_checkpoints(memory, sequence, sequence->plain_count, sequence->plain_count);
        else
            tn__clear(memory, sequence, 0);
        engine->stalled = false;
        free(next);
    }
}

void tn_engine_destroy(tn_engine *engine) {
    if (!engine)
        return;
    for (uint32_t i = 0; i < engine->running_count; i++)
        engine->running[i]->ended = true;
    sweep(engine);
    while (engine->waiting)
        free(stop_waiting(engine, &engine->waiting));
    free(engine->running);
    free(engine->idle);
    free(engine->tokens);
    free(engine->best_tokens);
    free(engine->sequences);
    free(engine->outputs);
    free(engine->logits);
    free(engine->best_logits);
    free(engine);
}

tn_status tn_engine_submit(tn_engine *engine, const tn_request *request, uint64_t *id, tn_error *error) {
    tn_request given = {.size = sizeof given};
    TN_TRY(tn__accept_sized(&given, request, "tn_request", error));
    TN_TRY(tn__accept_flags(given.flags, TN_REQUEST_LOGITS | TN_REQUEST_KEEP | TN_REQUEST_IN_SEQUENCE, __func__,
                            error));
    uint32_t longest = engine->context->memory.longest, count = given.prompt_count;
    if (!given.prompt || count == 0 || !given.sampler || !given.on_event)
        return TN_FAIL(error, TN_ERROR_INVALID,
                       "a request needs a prompt, a sampler and a function for its events");
    if (tn__sampler_vocabulary_size(given.sampler) != engine->context->architecture.vocabulary_size)
        return TN_FAIL(error, TN_ERROR_INVALID, "the sampler is for %u tokens, but the model has %u",
                       tn__sampler_vocabulary_size(given.sampler), engine->context->architecture.vocabulary_size);
    if (given.flags & TN_REQUEST_IN_SEQUENCE && given.sequence >= engine->sequence_count)
        return TN_FAIL(error, TN_ERROR_INVALID, "there is no sequence %u; the engine's go from 0 to %u",
                       given.sequence, engine->sequence_count - 1);
    if (count > longest)
        return TN_FAIL(error, TN_ERROR_FULL, "the prompt has %u tokens, but the context holds %u", count, longest);
    TN_TRY(tn__check_batch(engine->context, &(tn_batch){.count = count, .tokens = given.prompt}, error));
    size_t room = count + tn__least(given.most_tokens - 1, longest - count) + 1;
    task *made = malloc(sizeof *made + room * sizeof(tn_token));
    if (!made)
        return TN_FAIL_MEMORY(error);
    *made = (task){.request = given, .id = ++engine->last_id, .count = count};
    for (uint32_t i = 0; i < count; i++)
        tn_sampler_accept(given.sampler, made->tokens[i] = given.prompt[i]);
    *engine->waiting_end = made;
    engine->waiting_end = &made->next;
    engine->waiting_count++;
    engine->stalled &= !(engine->waiting->request.flags & TN_REQUEST_IN_SEQUENCE);
    if (id)
        *id = made->id;
    return TN_OK;
}

void tn_engine_cancel(tn_engine *engine, uint64_t id) {
    for (uint32_t i = 0; i < engine->running_count; i++)
        engine->running[i]->ended |= engine->running[i]->id == id;
    task **link = &engine->waiting;
    while (*link && (*link)->id != id)
        link = &(*link)->next;
    if (*link) {
        free(stop_waiting(engine, link));
        engine->stalled = false;
    }
    if (!engine->delivering)
        sweep(engine);
}

static void evict_newest(tn_engine *engine) {
    task *newest = engine->running[--engine->running_count];
    tn_sequence_clear(engine->context, engine->idle[engine->running_count] = newest->sequence, 0, NULL);
    if (!(newest->next = engine->waiting))
        engine->waiting_end = &newest->next;
    engine->waiting = newest;
    engine->waiting_count++;
    engine->eviction_count++;
    engine->stalled = true;
}

static uint32_t pages_wanted(const task *self) {
    return tn__pages_for(self->count) - tn__pages_for(self->fed);
}

static tn__sequence *idle_at(const tn_engine *engine, uint32_t place) {
    return &engine->context->memory.sequences[engine->idle[place]];
}

/* Clears the idle sequence that has held its tokens longest. False if none holds any. */
static bool release_idle(tn_engine *engine) {
    for (uint32_t i = engine->sequence_count; i-- > engine->running_count;)
        if (idle_at(engine, i)->count)
            return tn_sequence_clear(engine->context, engine->idle[i], 0, NULL) == TN_OK;
    return false;
}

/* The last token does not count, as it has to be computed for its logits. */
static uint32_t count_shared(const tn__memory *memory, const tn__sequence *sequence, const task *self) {
    uint32_t same = 0, most = tn__least(sequence->plain_count, self->count - 1);
    while (sequence->salt == self->request.salt && same < most &&
           *tn__token_at(memory, sequence, same) == self->tokens[same])
        same++;
    return same;
}

/* The place in `idle` of the sequence that it asks for, which may be none. Otherwise that of the one which holds
 * most of its tokens, if that is a quarter of them; or of an empty one; or of the one that was used longest ago. */
static uint32_t choose_place(const tn_engine *engine, const task *self) {
    uint32_t place = engine->running_count, end = engine->sequence_count, most = self->count / 4, best = end;
    if (self->request.flags & TN_REQUEST_IN_SEQUENCE) {
        while (place < end && engine->idle[place] != self->request.sequence)
            place++;
        return place;
    }
    for (uint32_t i = place; i < end; i++) {
        uint32_t same = count_shared(&engine->context->memory, idle_at(engine, i), self);
        if (same > most)
            most = same, best = i;
    }
    while (place + 1 < end && idle_at(engine, place)->count)
        place++;
    return best < end ? best : place;
}

/* Leaves in the sequence as much of the request's tokens as it has already, or as the prefix cache has. */
static void resume(tn__memory *memory, tn__sequence *sequence, const task *self) {
    uint32_t same = count_shared(memory, sequence, self), start = tn__page_start(same);
    bool cache_has_more = start + TN__PAGE_LENGTH < self->count &&
                          tn__is_cached(memory, sequence, start / TN__PAGE_LENGTH, self->tokens + start);
    if (same && !cache_has_more && tn__truncate(memory, sequence, same, NULL) == TN_OK && !sequence->owed_count) {
        sequence->reused_count = same;
        return;
    }
    tn__clear(memory, sequence, self->request.salt);
    tn__reuse(memory, sequence, self->tokens, tn__least(self->count - 1, memory->longest));
    tn__slide(memory, sequence);
}

/* A request starts if all its tokens fit, with a page to spare for each of the others. */
static bool admit(tn_engine *engine, uint32_t *promised) {
    tn__memory *memory = &engine->context->memory;
    uint32_t others = engine->running_count, place = 0, *idle = engine->idle;
    task **link = &engine->waiting;
    while (*link && (place = choose_place(engine, *link)) == engine->sequence_count)
        link = &(*link)->next;
    task *next = *link;
    if (!next)
        return false;
    next->sequence = idle[place];
    memmove(idle + others + 1, idle + others, (place - others) * sizeof *idle);
    idle[others] = next->sequence;
    tn__sequence *sequence = &memory->sequences[next->sequence];
    resume(memory, sequence, next);
    next->fed = sequence->count;
    engine->running_count++;
    bool fits;
    while (!(fits = *promised + pages_wanted(next) + others <= tn__pool_room(&memory->pools[TN__FULL])) &&
           release_idle(engine))
        continue;
    if (!fits && others) {
        engine->running_count--;
        tn__clear(memory, sequence, 0);
        return false;
    }
    *promised += pages_wanted(next);
    engine->running[others] = stop_waiting(engine, link);
    return true;
}

/* A prompt is cut at the end of a page, where it can leave a checkpoint and go on from the cache. */
static uint32_t cut_piece(const task *self, uint32_t budget) {
    uint32_t left = self->count - self->fed, end = tn__page_start(self->fed + budget);
    return left <= budget || left == 1 ? left : end > self->fed ? end - self->fed : budget;
}

/* Prompts get what the replies leave of a step, or a page's worth if that is more. */
static void choose_pieces(tn_engine *engine) {
    uint32_t step = engine->capacity - engine->sequence_count, replies = 0, promised = 0;
    for (uint32_t i = 0; i < engine->running_count; i++) {
        replies += engine->running[i]->count - engine->running[i]->fed == 1;
        promised += pages_wanted(engine->running[i]);
    }
    uint32_t budget = tn__most(step - tn__least(step, replies), tn__least(step, TN__PAGE_LENGTH)),
             at_first = budget;
    for (uint32_t i = 0;; i++) {
        if (i == engine->running_count) {
            if (!budget || !engine->waiting || i == engine->sequence_count || (engine->stalled && i))
                return;
            if (!admit(engine, &promised)) {
                engine->stalled = budget == at_first;
                return;
            }
            engine->stalled = false;
        }
        task *next = engine->running[i];
        uint32_t left = next->count - next->fed;
        next->piece = cut_piece(next, budget);
        budget = next->piece < left ? 0 : left > 1 ? budget - left : budget;
    }
}

static tn_batch write_batch(tn_engine *engine) {
    tn_batch batch = {
        .size = sizeof batch, .tokens = engine->tokens, .sequences = engine->sequences, .outputs = engine->outputs};
    for (uint32_t i = 0; i < engine->running_count; i++) {
        const task *next = engine->running[i];
        for (uint32_t t = 0; t < next->piece; t++, batch.count++) {
            engine->tokens[batch.count] = next->tokens[next->fed + t];
            engine->sequences[batch.count] = next->sequence;
        }
        if (next->fed + next->piece < next->count)
            continue;
        engine->outputs[batch.output_count++] = batch.count - 1;
        if (next->request.flags & TN_REQUEST_LOGITS ||
            tn_sampler_best_needed(next->request.sampler) > engine->context->shape.best_count)
            batch.logits = engine->logits;
    }
    if (!batch.logits && batch.output_count) {
        batch.best_tokens = engine->best_tokens;
        batch.best_logits = engine->best_logits;
    }
    return batch;
}

static void tell(tn_engine *engine, task *self, tn_event event) {
    event.size = sizeof event;
    event.reused_count = self->reused_count;
    event.sequence = self->sequence;
    engine->delivering = true;
    bool stops = self->request.on_event(self->request.user, &event) != 0;
    engine->delivering = false;
    self->ended |= stops || event.ending != TN_ENDING_NONE;
}

static void reply(tn_engine *engine, task *self, const tn_batch *batch, size_t row) {
    const tn_context *context = engine->context;
    const tn_request *request = &self->request;
    uint32_t best = context->shape.best_count;
    const float *logits = batch->logits ? batch->logits + row * context->architecture.vocabulary_size : NULL;
    tn_event event = {.logits = request->flags & TN_REQUEST_LOGITS ? logits : NULL};
    tn_error failure;
    if (self->count == request->prompt_count)
        self->reused_count = context->memory.sequences[self->sequence].reused_count;
    if ((logits ? tn_sampler_pick(request->sampler, logits, &event.token, &failure)
                : tn_sampler_pick_best(request->sampler, batch->best_tokens + row * best,
                                       batch->best_logits + row * best, best, &event.token, &failure)) != TN_OK) {
        tell(engine, self,
             (tn_event){.token = TN_NO_TOKEN, .ending = TN_ENDING_FAILED, .failure = failure.message});
        return;
    }
    tn_sampler_accept(request->sampler, self->tokens[self->count++] = event.token);
    event.ending = self->count - request->prompt_count == request->most_tokens ? TN_ENDING_LIMIT
                   : self->count > context->memory.longest                     ? TN_ENDING_FULL
                                                                               : TN_ENDING_NONE;
    tell(engine, self, event);
}

tn_status tn_engine_step(tn_engine *engine, tn_error *error) {
    TN_TRY(tn_context_load(engine->context, error));
    choose_pieces(engine);
    tn_batch batch = write_batch(engine);
    tn_status status;
    while ((status = tn_context_decode(engine->context, &batch, error)) == TN_ERROR_FULL) {
        if (release_idle(engine))
            continue;
        if (engine->running_count == 1)
            break;
        evict_newest(engine);
        batch = write_batch(engine);
    }
    while (status == TN_ERROR_DEVICE_LOST && engine->running_count)
        evict_newest(engine);
    if (status == TN_ERROR_FULL)
        tell(engine, engine->running[0], (tn_event){.token = TN_NO_TOKEN, .ending = TN_ENDING_FULL});
    for (uint32_t i = 0, row = 0; status == TN_OK && i < engine->running_count; i++) {
        task *next = engine->running[i];
        next->fed += next->piece;
        row += next->fed == next->count;
        if (next->fed == next->count && !next->ended)
            reply(engine, next, &batch, row - 1);
    }
    sweep(engine);
    return status == TN_ERROR_FULL ? TN_OK : status;
}

void tn_engine_get_info(const tn_engine *engine, tn_engine_info *info) {
    tn_copy_sized(info, &(tn_engine_info){sizeof(tn_engine_info), engine->running_count, engine->waiting_count,
                                          engine->eviction_count});
}

tn_status tn_engine_get_running(const tn_engine *engine, uint32_t index, tn_running *running, tn_error *error) {
    if (index >= engine->running_count)
        return TN_FAIL(error, TN_ERROR_NOT_FOUND, "there is no running request %u", index);
    const task *self = engine->running[index];
    uint32_t prompt_count = self->request.prompt_count;
    tn_copy_sized(running, &(tn_running){sizeof(tn_running), self->sequence, self->id, self->request.user,
                                         prompt_count, self->count - prompt_count});
    return TN_OK;
}
