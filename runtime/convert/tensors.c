/* Gives recipes the layout that GGUFs have. */
#include <stdlib.h>

#include "convert/export.h"
#include "formats/text.h"

tn__recipe *tn__next_recipe(const tn__conversion *self, const tn__recipe *previous, const char *ending) {
    for (size_t i = previous ? (size_t)(previous - self->recipes) + 1 : 0; i < self->recipe_count; i++)
        if (tn__ends_with(self->recipes[i].tensor.name, ending))
            return &self->recipes[i];
    return NULL;
}

tn_status tn__add_vector(tn__conversion *self, const char *name, const float *values, uint32_t count,
                         tn_error *error) {
    tn__recipe *recipe = tn__add_recipe(self, name);
    float *copy = recipe ? malloc(count * sizeof *copy) : NULL;
    if (!copy)
        return TN_FAIL_MEMORY(error);
    recipe->tensor.type = recipe->source_type = TN_TYPE_F32;
    recipe->tensor.dims[recipe->tensor.rank++] = count;
    return tn__add_stretch(recipe, (tn__stretch){count, .values = memcpy(copy, values, count * sizeof *copy)},
                           error);
}

/* In each `period`, leaves the first runs where they are, and deals out the last `count * size`. */
static tn_status deal(tn__recipe *recipe, uint64_t run, uint32_t period, uint32_t count, uint32_t size,
                      uint32_t groups, tn_error *error) {
    uint32_t *places = malloc(period * sizeof *places), first = period - count * size;
    if (!places)
        return TN_FAIL_MEMORY(error);
    for (uint32_t i = 0; i < first; i++)
        places[i] = i;
    for (uint32_t i = 0; i < count * size; i++) {
        uint32_t item = i / size;
        places[first + i] = first + (item % groups * (count / groups) + item / groups) * size + i % size;
    }
    recipe->shuffle = (tn__shuffle){run, period, places};
    return TN_OK;
}

static uint64_t row_length(const tn__recipe *recipe) {
    return recipe->tensor.rank > 1 ? recipe->tensor.dims[1] : 1;
}

tn_status tn__deal_out(tn__recipe *recipe, bool columns, uint32_t count, uint32_t size, uint32_t groups,
                       tn_error *error) {
    if (groups == count || groups == 1)
        return TN_OK;
    if (columns)
        return deal(recipe, size, count, count, 1, groups, error);
    return deal(recipe, row_length(recipe), (uint32_t)recipe->tensor.dims[0], count, size, groups, error);
}

tn_status tn__pair_neighbours(const tn__conversion *self, tn_error *error) {
    static const char *const endings[] = {".attn_q.weight", ".attn_q.bias", ".attn_k.weight", ".attn_k.bias"};
    uint32_t size = tn__architecture_of(self)->key_size;
    for (size_t i = 0; i < sizeof endings / sizeof *endings && size % 2 == 0; i++)
        for (tn__recipe *each = NULL; (each = tn__next_recipe(self, each, endings[i]));)
            TN_TRY(deal(each, row_length(each), size, size, 1, 2, error));
    return TN_OK;
}

static tn_status copy_table(tn__conversion *self, tn_error *error) {
    tn__recipe *output = tn__add_recipe(self, "output.weight");
    if (!output)
        return TN_FAIL_MEMORY(error);
    const tn__recipe *table = tn__next_recipe(self, NULL, "token_embd.weight");
    char *name = output->tensor.name;
    output->tensor = table->tensor;
    output->tensor.name = name;
    output->source_type = table->source_type;
    return tn__add_stretch(output, table->stretches[0], error);
}

static void reshape(const tn__conversion *self, const char *ending, uint64_t row_count) {
    for (tn__recipe *each = NULL; (each = tn__next_recipe(self, each, ending));) {
        each->tensor.dims[1] = each->tensor.dims[0] / row_count;
        each->tensor.dims[0] = row_count;
        each->tensor.rank = 2;
    }
}

tn_status tn__arrange_tensors(tn__conversion *self, tn_error *error) {
    const tn__architecture *shape = tn__architecture_of(self);
    const tn__recurrence *scan = &shape->recurrence;
    if (scan->group_count && tn__next_recipe(self, NULL, ".ssm_d")) { /* Mamba 2 */
        reshape(self, ".ssm_a", scan->step_count);
        reshape(self, ".ssm_d", scan->step_count);
        reshape(self, ".ssm_norm.weight", scan->group_count);
    }
    if (self->convention->flags & TN__NEVER_TIED && shape->tied_output)
        TN_TRY(copy_table(self, error));
    return shape->gguf_order == TN__PAIRS_REORDERED ? tn__pair_neighbours(self, error) : TN_OK;
}

void tn__check_tensors(const tn__conversion *self) {
    const tn__convention *convention = self->convention;
    char ending[TN__SPELLING_BYTES];
    for (const char *rest = convention->foreign; tn__next_spelling(&rest, ending);) {
        const tn__recipe *found = tn__next_recipe(self, NULL, ending);
        if (found)
            tn__note(self, TN_LOG_WARNING, "Tenon loads a %s GGUF with %s, but llama.cpp does not",
                     convention->name, found->tensor.name);
    }
    for (const char *rest = convention->needed; tn__next_spelling(&rest, ending);)
        if (!tn__next_recipe(self, NULL, ending))
            tn__note(self, TN_LOG_WARNING, "Tenon loads a %s GGUF without %s, but llama.cpp does not",
                     convention->name, ending);
}
