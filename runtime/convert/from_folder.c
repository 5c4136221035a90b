/* A folder's tensors are the weights of its graph. Those have their GGUF names and meanings already, but a tensor
 * that the graph takes in ranges of rows, as NAME@FIRST, has to be joined again. */
#include <stdlib.h>
#include <tenon/builder.h>

#include "convert/export.h"
#include "formats/loading.h"
#include "formats/text.h"
#include "models/step.h"
#include "tokenizer/tokenizer.h"

/* Whether a folder holds the network alone, with no output layer and no prefix, as those made for embeddings do. */
static bool is_bare(const tn_model *model, const tn__family *family) {
    tn__naming bare = {NULL, family->naming.in_folder, NULL};
    return !model->gguf && tn__locate(model, &bare, "token_embd", 0, 0, "weight").tensor &&
           !tn__locate(model, &bare, "output", 0, 0, "weight").tensor;
}

tn_status tn__read_whole(const tn_model *model, tn__reading **reading, tn_error *error) {
    static const tn__step_shape shape = {
        .capacities = {1, 1, 1}, .key_type = TN_TYPE_F32, .value_type = TN_TYPE_F32};
    uint32_t bounds[TN__SYMBOL_COUNT];
    for (size_t i = 0; i < TN__SYMBOL_COUNT; i++)
        bounds[i] = 1;
    tn__reading *self = *reading = calloc(1, sizeof *self);
    if (!self)
        return TN_FAIL_MEMORY(error);
    TN_TRY(tn__read_architecture(model, &self->architecture, error));
    self->architecture.tied_output |= is_bare(model, self->architecture.family);
    tn__buffer states = {0};
    tn_status status =
        tn__build_graph(model, &self->architecture, &shape, bounds, &self->weights, &states, &self->graph, error);
    free(states.data);
    return status;
}

void tn__reading_destroy(tn__reading *reading) {
    if (!reading)
        return;
    tn_graph_destroy(reading->graph);
    tn__weights_clear(&reading->weights);
    free(reading);
}

typedef struct part {
    const char *name;
    size_t name_length; /* before any @ */
    uint64_t first;
    const tn_value *value;
    const tn_source *source;
} part;

static int compare_names(const part *a, const part *b) {
    int order = memcmp(a->name, b->name, a->name_length < b->name_length ? a->name_length : b->name_length);
    return order ? order : (a->name_length > b->name_length) - (a->name_length < b->name_length);
}

static int by_name_and_row(const void *left, const void *right) {
    const part *a = left, *b = right;
    int order = compare_names(a, b);
    return order ? order : (a->first > b->first) - (a->first < b->first);
}

/* Leaves out the weights that the runtime makes itself. */
static size_t list_parts(const tn__reading *reading, part *parts) {
    size_t count = 0;
    for (tn_value_id id = 0; id < reading->graph->value_count; id++) {
        const tn_value *value = tn_graph_value(reading->graph, id);
        const char *name = reading->graph->names + value->name;
        const tn_source *source = value->kind == TN_VALUE_WEIGHT ? tn__weights_find(&reading->weights, name) : NULL;
        size_t length = strcspn(name, "@");
        if (source && ((const tn__weight *)source->user)->tensor)
            parts[count++] =
                (part){name, length, name[length] ? strtoull(name + length + 1, NULL, 10) : 0, value, source};
    }
    qsort(parts, count, sizeof *parts, by_name_and_row);
    return count;
}

static tn_status begin_recipe(tn__conversion *self, const part *first, tn__recipe **recipe, tn_error *error) {
    char name[sizeof((tn__weight *)0)->name];
    snprintf(name, sizeof name, "%.*s", (int)first->name_length, first->name);
    if (!(*recipe = tn__add_recipe(self, name)))
        return TN_FAIL_MEMORY(error);
    (*recipe)->source_type = first->value->type;
    (*recipe)->tensor.type = first->value->type == TN_TYPE_MXFP4 ? TN_TYPE_MXFP4 : TN_TYPE_F32;
    (*recipe)->tensor.rank = first->value->rank;
    memcpy((*recipe)->tensor.dims + 1, first->value->dims + 1, (TN_MAX_RANK - 1) * sizeof(uint64_t));
    return TN_OK;
}

static tn_status join_parts(tn__conversion *self, const part *parts, size_t count, tn_error *error) {
    tn__recipe *recipe = NULL;
    for (const part *each = parts; each < parts + count; each++) {
        if (each != parts && by_name_and_row(each - 1, each) == 0)
            continue;
        if (each == parts || compare_names(each - 1, each) != 0)
            TN_TRY(begin_recipe(self, each, &recipe, error));
        if (each->first != recipe->tensor.dims[0] || each->value->type != recipe->source_type)
            return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "%s: the parts of %s cannot be joined into one tensor",
                           self->source->path, recipe->tensor.name);
        uint64_t elements = 1;
        for (uint32_t axis = 0; axis < each->value->rank; axis++)
            elements *= each->value->dims[axis];
        recipe->tensor.dims[0] += each->value->dims[0];
        TN_TRY(tn__add_stretch(recipe, (tn__stretch){elements, .weight = each->source}, error));
    }
    return TN_OK;
}

static tn_status gather_weights(tn__conversion *self, tn_error *error) {
    part *parts = calloc(self->reading->graph->value_count, sizeof *parts);
    tn_status status =
        parts ? join_parts(self, parts, list_parts(self->reading, parts), error) : TN_FAIL_MEMORY(error);
    free(parts);
    if (status == TN_OK && tn__has_towers(self->source))
        tn__note(self, TN_LOG_INFO, "its parts for images or sound are left out");
    const char *example = NULL;
    uint64_t unused =
        status == TN_OK ? tn__weights_count_unused(&self->reading->weights, self->source, &example) : 0;
    if (unused)
        tn__note(self, TN_LOG_WARNING, "%" PRIu64 " of its tensors %s left out, such as %s", unused,
                 unused == 1 ? "is not used, and is" : "are not used, and are", example);
    return status;
}

/* The folder's own name; in the hub's cache, where that is a hash, the repository's. */
static void put_name(tn__conversion *self) {
    char *path = realpath(self->source->path, NULL), name[512];
    const char *whole = path ? path : self->source->path, *cached = strstr(whole, "/models--");
    const char *owner_end =
        cached && strstr(cached, "/snapshots/") ? strstr(cached + strlen("/models--"), "--") : NULL;
    const char *start = owner_end ? owner_end + 2 : tn__path_name(whole);
    /* Readers tell by the name that Phi-3's added tokens swallow the spaces after them. */
    bool hides_phi3 = strcmp(self->convention->name, "phi3") == 0 &&
                      !self->tokenizer->vocabulary.alphabet.byte_level && !strcasestr(start, "phi-3") &&
                      !strcasestr(start, "phi3");
    snprintf(name, sizeof name, "%.*s%s", (int)strcspn(start, "/"), start, hides_phi3 ? " (Phi-3)" : "");
    tn__make_printable(name);
    tn__gguf_put_string(&self->writer, "general.name", name);
    free(path);
}

tn_status tn__plan_from_folder(tn__conversion *self, tn_error *error) {
    TN_TRY(tn__read_whole(self->source, &self->reading, error));
    TN_TRY(gather_weights(self, error));
    const tn__architecture *architecture = &self->reading->architecture;
    self->convention = tn__find_convention(architecture);
    self->subject.family = self->convention ? self->convention->name : "";
    self->subject.layer_count = architecture->layer_count;
    self->subject.expert_count = architecture->experts.count;
    self->subject.head_count = architecture->head_count;
    self->subject.cache_head_count = tn__listed_heads(self, 0);
    if (!(self->options.flags & TN_CONVERT_TO_GGUF))
        return TN_OK;
    if (!self->convention)
        return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "%s: a %s model cannot be written as a GGUF; " TN__RUN_IT,
                       self->source->path, self->source->family);

    TN_TRY(tn__open_tokenizer(self, error));
    tn__gguf_put_string(&self->writer, "general.architecture", self->convention->name);
    tn__gguf_put_string(&self->writer, "general.type", "model");
    put_name(self);
    self->writer.family = self->convention->name;
    TN_TRY(tn__put_settings(self, error));
    TN_TRY(tn__arrange_tensors(self, error));
    if (self->convention->finish)
        TN_TRY(self->convention->finish(self, error));
    self->writer.family = NULL;
    tn__check_tensors(self);
    return tn__put_vocabulary(self, error);
}
