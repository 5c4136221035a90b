/* The methods of lists and dictionaries. jinja2's sandbox forbids those that change their object, but templates
 * such as Kimi K2's depend on them, and a rendering here has its own copy of all data. */
#include "jinja/call.h"

static size_t find_item(j_run *run, const j_list *list, j_value item) {
    for (size_t i = 0; i < list->count; i++)
        if (tn__j_equal(run, list->items[i], item))
            return i;
    tn__j_fail(run, "the item is not in the list");
}

static j_value list_index(j_run *run, const j_call *call) {
    return j_integer((int64_t)find_item(run, call->self.list, call->at[0]));
}

static j_value list_count(j_run *run, const j_call *call) {
    int64_t count = 0;
    for (size_t i = 0; i < call->self.list->count; i++)
        count += tn__j_equal(run, call->self.list->items[i], call->at[0]);
    return j_integer(count);
}

static j_value list_copy(j_run *run, const j_call *call) {
    return tn__j_copy_list(run, J_LIST, call->self.list);
}

static j_value list_append(j_run *run, const j_call *call) {
    tn__j_push(run, call->self.list, call->at[0]);
    return j_none();
}

static j_value list_extend(j_run *run, const j_call *call) {
    tn__j_push_all(run, call->self.list, tn__j_items(run, call->at[0]));
    return j_none();
}

static j_value list_insert(j_run *run, const j_call *call) {
    j_list *list = call->self.list;
    int64_t count = (int64_t)list->count, index = tn__j_need_integer(run, call->at[0]);
    index = index < -count ? 0 : index < 0 ? index + count : index < count ? index : count;
    tn__j_push(run, list, call->at[1]);
    j_spend(run, list->count / 4);
    memmove(list->items + index + 1, list->items + index, (size_t)(count - index) * sizeof *list->items);
    list->items[index] = call->at[1];
    return j_none();
}

static j_value take_item(j_run *run, j_list *list, size_t index) {
    j_value item = list->items[index];
    j_spend(run, (list->count - index) / 4);
    memmove(list->items + index, list->items + index + 1, (--list->count - index) * sizeof item);
    return item;
}

static j_value list_pop(j_run *run, const j_call *call) {
    int64_t count = (int64_t)call->self.list->count;
    int64_t index = tn__j_need_integer(run, j_or(call->at[0], j_integer(-1)));
    if (index < -count || index >= count)
        tn__j_fail(run, "the list has no such item to pop");
    return take_item(run, call->self.list, (size_t)(index < 0 ? index + count : index));
}

static j_value list_remove(j_run *run, const j_call *call) {
    take_item(run, call->self.list, find_item(run, call->self.list, call->at[0]));
    return j_none();
}

const j_function tn__j_list_methods[] = {
    {"copy", "", list_copy, 0},
    {"count", "value", list_count, 0},
    {"index", "value", list_index, 0},
    {0},
};

const j_function tn__j_list_changers[] = {
    {"append", "object", list_append, 0},       {"extend", "iterable", list_extend, 0},
    {"insert", "index object", list_insert, 0}, {"pop", "index?", list_pop, 0},
    {"remove", "value", list_remove, 0},        {0},
};

enum { KEYS, VALUES, PAIRS };

static j_value dict_view(j_run *run, const j_call *call) {
    static const char *const names[] = {"dict_keys", "dict_values", "dict_items"};
    j_value view = tn__j_pairs(run, J_VIEW, call->self.dict);
    view.list->view_name = names[call->variant];
    for (size_t i = 0; call->variant != PAIRS && i < view.list->count; i++)
        view.list->items[i] = view.list->items[i].list->items[call->variant];
    return view;
}

/* `get`, and as its variant `setdefault`, which also stores the default. */
static j_value dict_get(j_run *run, const j_call *call) {
    const j_pair *pair = tn__j_lookup(run, call->self.dict, call->at[0]);
    j_value value = pair ? pair->value : j_or(call->at[1], j_none());
    if (call->variant)
        tn__j_store(run, call->self.dict, call->at[0], value);
    return value;
}

static j_value dict_copy(j_run *run, const j_call *call) {
    j_value copy = tn__j_new_dict(run, J_DICT);
    tn__j_store_all(run, copy.dict, call->self);
    return copy;
}

static j_value dict_update(j_run *run, const j_call *call) {
    const j_function *make_dict = tn__j_find_function(tn__j_globals, j_literal("dict"));
    tn__j_store_all(run, call->self.dict, tn__j_invoke(run, make_dict, j_none(), call->given));
    return j_none();
}

static j_value dict_pop(j_run *run, const j_call *call) {
    j_dict *dict = call->self.dict;
    j_pair *pair = tn__j_lookup(run, dict, call->at[0]);
    if (!pair && call->at[1].kind == J_MISSING)
        tn__j_fail(run, "the dictionary has no such key to pop");
    if (!pair)
        return call->at[1];
    j_value value = pair->value;
    memmove(pair, pair + 1, (size_t)(dict->pairs + --dict->count - pair) * sizeof *pair);
    return value;
}

const j_function tn__j_dict_methods[] = {
    {"copy", "", dict_copy, 0},    {"get", "key default?", dict_get, false}, {"items", "", dict_view, PAIRS},
    {"keys", "", dict_view, KEYS}, {"values", "", dict_view, VALUES},        {0},
};

const j_function tn__j_dict_changers[] = {
    {"pop", "key default?", dict_pop, 0},
    {"setdefault", "key default?", dict_get, true},
    {"update", NULL, dict_update, 0},
    {0},
};
