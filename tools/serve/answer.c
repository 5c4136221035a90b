/* Events become parts here, on the connection's thread. A stream and a whole answer come of the same parts. */
#include "answer.h"

#include <math.h>
#include <stdlib.h>
#include <sys/random.h>
#include <time.h>

static void make_id(char id[ID_LENGTH]) {
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    static atomic_uint_fast64_t count;
    uint64_t noise[ID_LENGTH / 8 + 1] = {++count};
    if (getrandom(noise, sizeof noise, 0) < 0)
        noise[1] = (uint64_t)time(NULL);
    for (size_t i = 0; i < ID_LENGTH; i++)
        id[i] = i + 1 < ID_LENGTH ? letters[((const uint8_t *)noise)[i] % (sizeof letters - 1)] : '\0';
}

static void close_part(reply *self) {
    part *last = self->last_part;
    if (!last || last->is_closed)
        return;
    last->is_closed = true;
    if (self->answer->request.streams && self->answer->dialect->close)
        self->answer->dialect->close(self, last);
}

static part *open_part(reply *self, const tn_chat_delta *delta) {
    part *made = calloc(1, sizeof *made), *last = self->last_part;
    if (!made)
        return NULL;
    *made = (part){.kind = delta->part,
                   .index = last ? last->index + 1 : 0,
                   .call_index = self->call_count,
                   .first_event = self->unplaced ? self->unplaced : self->last};
    if (last)
        last->end_event = made->first_event;
    close_part(self);
    make_id(made->id);
    if (delta->part == TN_CHAT_CALL) {
        add_bytes(&made->name, delta->name, strlen(delta->name));
        self->call_count++;
    }
    self->last_part = *(last ? &last->next : &self->parts) = made;
    if (self->answer->request.streams && self->answer->dialect->open)
        self->answer->dialect->open(self, made);
    return made;
}

static void take_delta(void *user, const tn_chat_delta *delta) {
    reply *self = user;
    part *piece = self->last_part;
    if (!piece || piece->is_closed || piece->kind != delta->part)
        piece = open_part(self, delta);
    if (!piece) {
        refuse_for_memory(&self->answer->exchange->problem);
        return;
    }
    add_bytes(&piece->text, delta->text, delta->length);
    self->unplaced = NULL;
    if (self->answer->request.streams)
        self->answer->dialect->add(self, piece, json_repaired(delta->text, delta->length));
    if (piece->kind == TN_CHAT_CALL)
        close_part(self);
}

static void take_event(reply *self, event *next) {
    answer *whole = self->answer;
    next->next = NULL;
    self->last = *(self->last ? &self->last->next : &self->events) = next;
    self->untold = self->untold ? self->untold : next;
    self->unplaced = self->unplaced ? self->unplaced : next;
    self->token_count += next->token != TN_NO_TOKEN;
    if (!self->parser && next->length)
        take_delta(self, &(tn_chat_delta){.part = TN_CHAT_CONTENT, .text = next->text, .length = next->length});
    if (self->parser && tn_chat_parser_push(self->parser, next->text, next->length, next->finish, NULL) != TN_OK)
        refuse_for_memory(&whole->exchange->problem);
    if (self->last_part && self->last_part->kind == TN_CHAT_REASONING)
        self->reasoning_count = self->token_count;
    if (!next->finish)
        return;
    whole->finished_count++;
    close_part(self);
    if (whole->request.streams && whole->dialect->finish)
        whole->dialect->finish(self);
}

/* True once the worker is done. */
static bool catch_up(answer *self, double until) {
    bool done = await_errand(self->exchange, &self->generation.errand, until);
    for (event *next, *each = take_events(&self->generation); each; each = next) {
        next = each->next;
        take_event(&self->replies[each->reply], each);
    }
    if (done || self->exchange->client_gone || self->exchange->problem.status)
        end_errand(self->exchange, &self->generation.errand);
    return !self->generation.errand.started;
}

static bool stream_more(exchange *self) {
    answer *own = self->state;
    const dialect *words = own->dialect;
    double interval = self->server->options->ping_interval;
    double until = interval > 0 ? seconds_now() + interval : INFINITY;
    while (!catch_up(own, until)) {
        /* A client takes the last finish for the end, so that waits until the worker has let go. */
        if (own->finished_count == own->reply_count) {
            until = INFINITY;
            continue;
        }
        if (!self->out.length && seconds_now() >= until)
            add_format(&self->out, "%s\n\n", words->keep_alive ? words->keep_alive : ": keep-alive");
        if (self->out.length)
            return true;
    }
    if (self->problem.status && words->fail)
        words->fail(own);
    else if (self->problem.status)
        send_event(self, NULL, describe_problem(&self->problem, false));
    else if (words->end)
        words->end(own);
    return false;
}

static void release(exchange *self) {
    answer *own = self->state;
    end_generation(self, &own->generation);
    for (reply *each = own->replies; each && each < own->replies + own->reply_count; each++) {
        for (part *next; each->parts; each->parts = next) {
            next = each->parts->next;
            free(each->parts->text.data);
            free(each->parts->name.data);
            free(each->parts);
        }
        free_events(each->events);
        tn_chat_parser_destroy(each->parser);
    }
    free(own->replies);
    free_request(&own->request);
    free(own);
}

static bool start_replies(answer *self) {
    const request *wanted = &self->request;
    uint32_t count = self->generation.count;
    if (!(self->replies = calloc(count, sizeof *self->replies)))
        return refuse_for_memory(&self->exchange->problem);
    for (; self->reply_count < count; self->reply_count++) {
        reply *next = &self->replies[self->reply_count];
        *next =
            (reply){self, self->reply_count, .prompt = &wanted->prompts.items[self->reply_count / wanted->copies]};
        if (wanted->chat && !wanted->has_gbnf &&
            tn_chat_parser_create(wanted->chat, take_delta, next, &next->parser, NULL) != TN_OK)
            return refuse_for_memory(&self->exchange->problem);
    }
    return true;
}

void answer_in(exchange *self, const dialect *words) {
    answer *own = self->state = calloc(1, sizeof *own);
    if (!own) {
        refuse_for_memory(&self->problem);
        return;
    }
    self->release = release;
    *own = (answer){.exchange = self, .dialect = words, .created_at = time(NULL)};
    make_id(own->id);
    read_settings(self->server, self->body, &own->request);
    own->tells_timings = as_bool(member_of(self->body, "timings_per_token"), false);
    words->read(self, own);
    if (self->problem.status || !start_generation(self, &own->request, &own->generation) || !start_replies(own))
        return;
    if (own->request.streams) {
        self->more = stream_more;
        if (words->begin)
            words->begin(own);
        return;
    }
    catch_up(own, INFINITY);
    if (!self->problem.status)
        add_json(&self->out, words->describe(own));
}
