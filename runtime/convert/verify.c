/* Reads a converted folder back, as any GGUF is read, and compares it with the folder. */
#include <math.h>
#include <stdlib.h>
#include <tenon/ops.h>

#include "convert/export.h"
#include "formats/text.h"
#include "tokenizer/tokenizer.h"

enum { MOST_SUSPECTS = 256, MOST_DEPTH = 3, SAMPLED_TOKENS = 2048 };

/* A GGUF holds settings in single precision. */
static bool is_near(double a, double b) {
    return fabs(a - b) <= 1e-5 * fabs(a) + 1e-20;
}

/* How many attributes of `other` the node lacks. The order of rows makes up for a grouping, and if they were
 * `reordered` for a pairing. */
static uint32_t count_lacking(const tn_graph *graph, const tn_node *node, const tn_graph *other_graph,
                              const tn_node *other, bool reordered) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < other->attribute_count; i++) {
        const tn_attribute *wanted = &other_graph->attributes[other->first_attribute + i];
        if ((wanted->key == TN_ATTRIBUTE_PAIRING && reordered) || wanted->key == TN_ATTRIBUTE_GROUPING)
            continue;
        bool is_real = isnormal(wanted->value.real); /* a small integer has no exponent */
        count += is_real ? !is_near(wanted->value.real, tn_node_real(graph, node, wanted->key, 0))
                         : wanted->value.integer != tn_node_integer(graph, node, wanted->key);
    }
    return count;
}

/* A weight that the runtime makes from settings, such as RoPE's frequencies; else NULL. */
static const float *made_weight(const tn__reading *reading, const tn_value *value) {
    const char *name = reading->graph->names + value->name;
    const tn_source *source = value->kind == TN_VALUE_WEIGHT ? tn__weights_find(&reading->weights, name) : NULL;
    return source && !((const tn__weight *)source->user)->tensor ? source->mapping : NULL;
}

static bool is_same_value(const tn__reading *a, tn_value_id first, const tn__reading *b, tn_value_id second) {
    if (first == TN_NO_VALUE || second == TN_NO_VALUE)
        return first == second;
    const tn_value *left = tn_graph_value(a->graph, first), *right = tn_graph_value(b->graph, second);
    if (left->kind != right->kind || memcmp(left->dims, right->dims, sizeof left->dims) != 0)
        return false;
    const float *expected = made_weight(a, left), *found = made_weight(b, right);
    for (uint64_t i = 0; expected && found && i < tn_value_bytes(left, NULL) / sizeof(float); i++)
        if (!is_near(expected[i], found[i]))
            return false;
    return true;
}

static uint64_t count_differences(const tn__reading *a, const tn__reading *b) {
    bool reordered = a->architecture.gguf_order == TN__PAIRS_REORDERED;
    uint32_t count = a->graph->node_count, other_count = b->graph->node_count;
    if (count != other_count)
        return (uint64_t)(count > other_count ? count - other_count : other_count - count) << 32;
    uint64_t differences = 0;
    for (uint32_t n = 0; n < count; n++) {
        const tn_node *left = tn_graph_node(a->graph, n), *right = tn_graph_node(b->graph, n);
        bool same = left->op == right->op;
        for (uint32_t i = 0; same && (i < left->input_count || i < right->input_count); i++)
            same = is_same_value(a, tn_node_input(a->graph, left, i), b, tn_node_input(b->graph, right, i));
        differences += !same + count_lacking(a->graph, left, b->graph, right, reordered) +
                       count_lacking(b->graph, right, a->graph, left, reordered);
    }
    return differences;
}

/* A key is to blame if the folder comes closer to the GGUF without it. */
typedef struct inquiry {
    tn_model changed; /* the folder, with a copy of its config.json */
    const tn__reading *result;
    uint64_t differences;
    uint32_t suspect_count;
    tn_error names;
} inquiry;

static bool is_closer(const inquiry *self) {
    tn__reading *reading = NULL;
    bool closer = tn__read_whole(&self->changed, &reading, NULL) == TN_OK &&
                  count_differences(reading, self->result) < self->differences;
    tn__reading_destroy(reading);
    return closer;
}

/* Tries the members of an inner object before the whole of it. Returns whether it named any. */
static bool blame(inquiry *self, json_t *object, int depth) {
    bool named = false;
    for (void *at = json_object_iter(object); at && self->suspect_count++ < MOST_SUSPECTS;
         at = json_object_iter_next(object, at)) {
        json_t *value = json_object_iter_value(at);
        if (depth < MOST_DEPTH && blame(self, value, depth + 1)) {
            named = true;
            continue;
        }
        json_incref(value);
        json_object_iter_set_new(object, at, json_null());
        if (is_closer(self)) {
            tn_error_append(&self->names, ", ", json_object_iter_key(at));
            named = true;
        }
        json_object_iter_set_new(object, at, value);
    }
    return named;
}

static tn_status compare_graphs(const tn__conversion *self, const tn__reading *result, tn_error *error) {
    inquiry search = {*self->source, result, count_differences(self->reading, result), 0, {""}};
    if (!search.differences)
        return TN_OK;
    search.changed.config = json_deep_copy(self->source->config);
    bool named = blame(&search, search.changed.config, 1);
    json_decref(search.changed.config);
    return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "%s: a %s GGUF cannot express %s in config.json; " TN__RUN_IT,
                   self->source->path, self->convention->name, named ? search.names.message : "the settings");
}

/* Every converter drops such a window, and up to its length the model is the same. */
static void compare_windows(const tn__conversion *self, const tn__architecture *result) {
    const tn__architecture *source = &self->reading->architecture;
    bool same = memcmp(source->layer_kinds, result->layer_kinds, source->layer_count) == 0 &&
                (source->window == result->window || !tn__has_layer(source, TN__WINDOWED));
    if (!same && source->window < source->trained_context)
        tn__note(self, TN_LOG_WARNING,
                 "a %s GGUF cannot express sliding_window in config.json, so its results differ past %u tokens",
                 self->convention->name, source->window);
}

/* Text of many kinds, and then tokens from all over the vocabulary. */
static void make_probe(const tn_tokenizer *tokenizer, uint32_t count, tn__buffer *text) {
    tn__buffer_append_string(text, "Hello, World!  It's 12345.67 o'clock\n\n\tcamelCase(x) += 1; \r\n"
                                   "Caf\u00e9 cafe\u0301 \ufb01n \u4f60\u597d \u041f\u0440\u0438 \U0001f999 ");
    for (uint32_t token = 0; token < count; token += count / SAMPLED_TOKENS + 1) {
        size_t length = 0;
        const char *bytes = tn_token_text(tokenizer, (tn_token)token, &length);
        if (length && !tn_token_is_control(tokenizer, (tn_token)token) && tn__is_printable(bytes, length))
            tn__buffer_append(text, bytes, length);
    }
}

static tn_status compare_tokenizers(const tn__conversion *self, const tn_tokenizer *result, tn_error *error) {
    const tn_tokenizer *both[] = {self->tokenizer, result};
    tn_token *tokens[2] = {0};
    size_t counts[2] = {0};
    tn__buffer text = {0};
    make_probe(result, tn_tokenizer_size(result), &text);
    tn_status status = text.failed ? TN_FAIL_MEMORY(error) : TN_OK;
    for (size_t i = 0; i < 2 && status == TN_OK; i++)
        status = tn_tokenize(both[i], text.data, text.length, TN_TOKENIZE_ADD_SPECIAL | TN_TOKENIZE_PARSE_SPECIAL,
                             &tokens[i], &counts[i], error);
    if (status == TN_OK &&
        (counts[0] != counts[1] || (counts[0] && memcmp(tokens[0], tokens[1], counts[0] * sizeof(tn_token)) != 0)))
        tn__note(self, TN_LOG_WARNING,
                 "a GGUF cannot express all of the %s in tokenizer.json, so some texts get other tokens",
                 both[0]->prefix.count > 1 || both[0]->suffix.count > 1 ? "post_processor"
                                                                        : "normalizer, pre_tokenizer or merges");
    for (tn_token token = 0; token < (tn_token)tn_tokenizer_size(result); token++)
        if (tn_token_is_end(both[0], token) && !tn_token_is_end(result, token))
            tn__note(self, TN_LOG_WARNING,
                     "a GGUF holds only three of its eos_token_id, so %d does not end a reply", token);
    free(tokens[0]);
    free(tokens[1]);
    free(text.data);
    return status;
}

tn_status tn__verify(const tn__conversion *self, const tn_model *result, tn_error *error) {
    tn__reading *reading = NULL;
    tn_tokenizer *tokenizer = NULL;
    tn_error cause = {""};
    tn_status status = tn__read_whole(result, &reading, &cause);
    if (status == TN_OK)
        status = tn_tokenizer_create(result, &tokenizer, &cause);
    if (status != TN_OK)
        tn_error_set(error, "%s: its GGUF would not load (%s); " TN__RUN_IT, self->source->path, cause.message);
    if (status == TN_OK)
        status = compare_graphs(self, reading, error);
    if (status == TN_OK) {
        compare_windows(self, &reading->architecture);
        status = compare_tokenizers(self, tokenizer, error);
    }
    tn_tokenizer_destroy(tokenizer);
    tn__reading_destroy(reading);
    return status;
}
