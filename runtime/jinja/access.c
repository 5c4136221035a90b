/* Attributes, members and slices. */
#include "jinja/syntax.h"

static const j_value missing = {.kind = J_MISSING};

static j_value loop_attribute(j_run *run, j_loop *loop, j_string name) {
    int64_t index = (int64_t)loop->index;
    if (j_is(name, "index") || j_is(name, "index0"))
        return j_integer(index + j_is(name, "index"));
    if (j_is(name, "depth") || j_is(name, "depth0"))
        return j_integer((int64_t)loop->depth + j_is(name, "depth"));
    if (j_is(name, "first"))
        return j_boolean(index == 0);
    if (j_is(name, "last"))
        return j_boolean(!tn__j_loop_reaches(run, loop, loop->index + 1));
    if (j_is(name, "previtem") || j_is(name, "nextitem")) {
        int64_t other = j_is(name, "previtem") ? index - 1 : index + 1;
        return other >= 0 && tn__j_loop_reaches(run, loop, (size_t)other) ? loop->accepted->items[other] : missing;
    }
    if (!j_is(name, "length") && !j_is(name, "revindex") && !j_is(name, "revindex0"))
        return missing;
    tn__j_loop_reaches(run, loop, SIZE_MAX);
    int64_t length = (int64_t)loop->accepted->count;
    return j_integer(j_is(name, "length") ? length : length - index - j_is(name, "revindex0"));
}

static j_value field(j_run *run, j_value object, j_string name) {
    if (object.kind == J_LOOP)
        return loop_attribute(run, object.loop, name);
    if (object.kind == J_TUPLE && object.list->is_group && (j_is(name, "grouper") || j_is(name, "list")))
        return object.list->items[j_is(name, "list")];
    if (object.kind == J_MACRO && j_is(name, "name"))
        return j_text(object.macro->node->name);
    const j_pair *pair = NULL;
    if (object.kind == J_NAMESPACE || object.kind == J_CYCLER)
        pair = tn__j_lookup(run, object.dict, j_text(name));
    return pair ? pair->value : missing;
}

j_value tn__j_own_attribute(j_run *run, j_value object, j_string name, bool called) {
    static const struct {
        const j_function *methods, *changers;
    } tables[J_FUNCTION + 1] = {
        [J_STRING] = {tn__j_string_methods, NULL}, [J_LIST] = {tn__j_list_methods, tn__j_list_changers},
        [J_TUPLE] = {tn__j_list_methods, NULL},    [J_DICT] = {tn__j_dict_methods, tn__j_dict_changers},
        [J_CYCLER] = {tn__j_cycler_methods, NULL}, [J_LOOP] = {tn__j_loop_methods, NULL}};
    if (object.kind == J_UNDEFINED)
        tn__j_refuse(run, "", object);
    const j_function *methods = tables[object.kind].methods, *changers = tables[object.kind].changers;
    const j_function *method = methods ? tn__j_find_function(methods, name) : NULL;
    if (!method && changers && (method = tn__j_find_function(changers, name)) && !called)
        return j_undefined(name);
    return method ? tn__j_bind(run, method, object) : field(run, object, name);
}

static j_value member(j_run *run, j_value object, j_value key) {
    if (object.kind == J_DICT && key.kind != J_LIST && key.kind != J_DICT) {
        const j_pair *pair = tn__j_lookup(run, object.dict, key);
        return pair ? pair->value : missing;
    }
    if (!j_is_whole(key) || (object.kind != J_STRING && !j_is_indexed(object)))
        return missing;
    int64_t index = key.integer < 0 ? key.integer + (int64_t)tn__j_length(run, object) : key.integer;
    if (index < 0)
        return missing;
    if (object.kind != J_STRING)
        return (size_t)index < object.list->count ? object.list->items[index] : missing;
    size_t start = tn__j_offset(run, object.string, (size_t)index), end = start;
    if (start == object.string.length)
        return missing;
    tn__j_next(object.string, &end);
    return j_text_like(object, j_part(object.string, start, end));
}

j_value tn__j_attribute(j_run *run, j_value object, j_string name, bool called) {
    j_value found = tn__j_own_attribute(run, object, name, called);
    return found.kind != J_MISSING ? found : j_or(member(run, object, j_text(name)), j_undefined(name));
}

j_value tn__j_item(j_run *run, j_value object, j_value key) {
    if (object.kind == J_UNDEFINED)
        tn__j_refuse(run, "", object);
    j_value found = member(run, object, key);
    if (found.kind != J_MISSING)
        return found;
    if (key.kind == J_STRING)
        return j_or(tn__j_own_attribute(run, object, key.string, false), j_undefined(key.string));
    return j_undefined(j_is_number(key) ? tn__j_str(run, key) : j_literal(tn__j_type_name(key)));
}

static int64_t slice_bound(j_run *run, j_value given, int64_t length, bool backwards, int64_t fallback) {
    if (!j_is_given(given))
        return fallback;
    int64_t bound = tn__j_need_integer(run, given);
    bound += bound < 0 ? length : 0;
    return bound < 0 ? -(int64_t)backwards : bound >= length ? length - backwards : bound;
}

j_value tn__j_slice(j_run *run, j_value object, j_value start, j_value stop, j_value step) {
    if (object.kind != J_STRING && !j_is_indexed(object))
        tn__j_refuse(run, "only a string or a list can be sliced", object);
    int64_t length = (int64_t)tn__j_length(run, object),
            stride = j_is_given(step) ? tn__j_need_integer(run, step) : 1;
    if (stride == 0)
        tn__j_fail(run, "the step of a slice is zero");
    stride = stride > length ? length + 1 : stride < -length ? -length - 1 : stride;
    int64_t first = slice_bound(run, start, length, stride < 0, stride < 0 ? length - 1 : 0);
    int64_t end = slice_bound(run, stop, length, stride < 0, stride < 0 ? -1 : length);
    if (object.kind == J_STRING && stride == 1) {
        size_t from = tn__j_offset(run, object.string, (size_t)first);
        size_t to = end > first ? tn__j_offset(run, object.string, (size_t)end) : from;
        return j_text_like(object, j_part(object.string, from, to));
    }
    const j_list *items = tn__j_items(run, object);
    int64_t count = (end - first + stride + (stride < 0 ? 1 : -1)) / stride;
    j_value part = tn__j_new_list(run, object.kind, count > 0 ? (size_t)count : 0);
    for (int64_t i = 0; i < count; i++)
        tn__j_push(run, part.list, items->items[first + i * stride]);
    if (object.kind != J_STRING)
        return part;
    j_writer out = {0};
    for (size_t i = 0; i < part.list->count; i++)
        tn__j_write(run, &out, part.list->items[i].string);
    return j_text_like(object, j_written(&out));
}
