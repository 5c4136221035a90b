/* The functions that every template has, and the methods of what they make. */
#include <time.h>

#include "jinja/syntax.h"

/* As in jinja2's sandbox. */
enum { MOST_RANGE = 100000 };

static j_value make_range(j_run *run, const j_call *call) {
    bool has_start = call->at[1].kind != J_MISSING;
    int64_t next = has_start ? tn__j_need_integer(run, call->at[0]) : 0;
    int64_t stop = tn__j_need_integer(run, call->at[has_start]);
    int64_t step = tn__j_need_integer(run, j_or(call->at[2], j_integer(1)));
    if (step == 0)
        tn__j_fail(run, "the step of a range is zero");
    uint64_t span = step > 0 ? (uint64_t)stop - (uint64_t)next : (uint64_t)next - (uint64_t)stop;
    uint64_t stride = step > 0 ? (uint64_t)step : -(uint64_t)step;
    uint64_t count = (step > 0 ? next < stop : next > stop) ? (span - 1) / stride + 1 : 0;
    if (count > MOST_RANGE)
        tn__j_fail(run, "a range is past the limit of %d items", MOST_RANGE);
    j_value range = tn__j_new_list(run, J_RANGE, count);
    for (uint64_t i = 0; i < count; i++)
        tn__j_push(run, range.list, j_integer((int64_t)((uint64_t)next + i * (uint64_t)step)));
    return range;
}

static j_value make_dict(j_run *run, const j_call *call) {
    j_value dict = tn__j_new_dict(run, (j_kind)call->variant);
    j_dict named = call->given->named;
    for (size_t i = 0; i < call->given->positional.count; i++)
        tn__j_store_all(run, dict.dict, call->given->positional.items[i]);
    tn__j_store_all(run, dict.dict, (j_value){.kind = J_DICT, .dict = &named});
    return dict;
}

static j_value raise_exception(j_run *run, const j_call *call) {
    j_string message = tn__j_str(run, call->at[0]);
    tn__j_fail(run, "%.*s", (int)message.length, message.data);
}

static j_value strftime_now(j_run *run, const j_call *call) {
    j_string format = tn__j_need_string(run, call->at[0]);
    size_t room = 64 + 16 * format.length;
    char *terminated = tn__j_allocate(run, format.length + 1, 1), *text = tn__j_allocate(run, room, 1);
    memcpy(terminated, format.data, format.length);
    time_t now = time(NULL);
    struct tm local;
    size_t length = localtime_r(&now, &local) ? strftime(text, room, terminated, &local) : 0;
    j_writer out = {0};
    bool foreign = false;
    for (size_t at = 0; at < format.length; at++)
        foreign |= j_is_foreign(format, at);
    tn__j_write_marked(run, &out, text, length, foreign);
    return j_text(j_written(&out));
}

/* Its object is a pair: what to give now, and what to give from then on. */
static j_value call_joiner(j_run *run, const j_call *call) {
    (void)run;
    j_value *state = call->self.list->items, result = state[0];
    state[0] = state[1];
    return result;
}

static j_value make_joiner(j_run *run, const j_call *call) {
    static const j_function joiner = {"joiner", "", call_joiner, 0};
    j_value separator = j_or(call->at[0], j_text(j_literal(", ")));
    return tn__j_bind(run, &joiner, tn__j_new_pair(run, j_text(j_literal("")), separator));
}

/* A cycler's dictionary has these members, in this order. */
enum { ITEMS, POSITION, CURRENT };

static void turn_cycler(j_run *run, j_dict *cycler, int64_t position) {
    const j_list *items = cycler->pairs[ITEMS].value.list;
    position %= (int64_t)items->count;
    tn__j_store(run, cycler, j_text(j_literal("pos")), j_integer(position));
    tn__j_store(run, cycler, j_text(j_literal("current")), items->items[position]);
}

static const j_list *need_items(j_run *run, const j_call *call) {
    if (!call->given->positional.count)
        tn__j_fail(run, "there is nothing to cycle through");
    return &call->given->positional;
}

static j_value make_cycler(j_run *run, const j_call *call) {
    j_value cycler = tn__j_new_dict(run, J_CYCLER);
    tn__j_store(run, cycler.dict, j_text(j_literal("items")), tn__j_copy_list(run, J_TUPLE, need_items(run, call)));
    turn_cycler(run, cycler.dict, 0);
    return cycler;
}

static j_value move_cycler(j_run *run, const j_call *call) {
    const j_pair *state = call->self.dict->pairs;
    j_value current = state[CURRENT].value;
    turn_cycler(run, call->self.dict, call->variant ? state[POSITION].value.integer + 1 : 0);
    return call->variant ? current : j_none();
}

static j_value loop_cycle(j_run *run, const j_call *call) {
    const j_list *items = need_items(run, call);
    return items->items[call->self.loop->index % items->count];
}

static j_value loop_changed(j_run *run, const j_call *call) {
    j_value before = call->self.loop->last_seen;
    call->self.loop->last_seen = tn__j_copy_list(run, J_TUPLE, &call->given->positional);
    return j_boolean(!tn__j_equal(run, before, call->self.loop->last_seen));
}

const j_function tn__j_globals[] = {
    {"cycler", NULL, make_cycler, 0},
    {"dict", NULL, make_dict, J_DICT},
    {"joiner", "sep?", make_joiner, 0},
    {"namespace", NULL, make_dict, J_NAMESPACE},
    {"raise_exception", "message", raise_exception, 0},
    {"range", "start stop? step?", make_range, 0},
    {"strftime_now", "format", strftime_now, 0},
    {0},
};

const j_function tn__j_cycler_methods[] = {{"next", "", move_cycler, true}, {"reset", "", move_cycler, false}, {0}};
const j_function tn__j_loop_methods[] = {{"changed", NULL, loop_changed, 0}, {"cycle", NULL, loop_cycle, 0}, {0}};
