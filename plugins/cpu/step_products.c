/* Steps of matrix products. The tokens are normalised and prepared once, then the threads share out the panels of
 * all the weights. A panel's results are finished (bias, activation, residual) while they are in the cache. */
#include "program.h"

/* Up to this many tokens, each thread prepares a copy of its own, which is quicker than a barrier. */
enum { FEW_TOKENS = 2, ALIGNMENT = 64 };

/* Offsets in a thread's scratch. */
typedef struct work_plan {
    size_t results[2], row, tokens, kernel, total;
} work_plan;

static const tn_value *weight_of(const tn_graph *graph, const tn_node *product) {
    return tn__operand(graph, product, 1);
}

static const tn__token_form *form_of(const tn_graph *graph, const tn__step *step) {
    return tn__kernel_for(weight_of(graph, step->products[0]))->form;
}

/* 0 if the kernel reads the step's input as it is. */
static size_t prepared_token_bytes(const tn_graph *graph, const tn__step *step) {
    size_t depth = tn_graph_value(graph, step->tokens)->dims[1];
    const tn__token_form *form = form_of(graph, step);
    return form ? depth / 32 * form->bytes_per_32 : step->norm ? depth * sizeof(float) : 0;
}

static work_plan plan_work(const tn_graph *graph, const tn__step *step) {
    const tn_value *tokens = tn_graph_value(graph, step->tokens);
    size_t results_bytes = tokens->dims[0] * TN__PANEL_ROWS * sizeof(float), kernel_bytes = 0, few_tokens = 0;
    for (uint32_t i = 0; i < step->product_count; i++) {
        const tn__matmul_kernel *kernel = tn__kernel_for(weight_of(graph, step->products[i]));
        size_t bytes = kernel->work_bytes + kernel->work_bytes_per_element * tokens->dims[1];
        kernel_bytes = bytes > kernel_bytes ? bytes : kernel_bytes;
        few_tokens = kernel->few_tokens > few_tokens ? kernel->few_tokens : few_tokens;
    }
    if (tokens->dims[0] < few_tokens * TN__MAX_STREAMS)
        results_bytes = few_tokens * TN__MAX_STREAMS * TN__PANEL_ROWS * sizeof(float);
    work_plan plan = {.results = {0, results_bytes}, .row = 2 * results_bytes};
    plan.tokens = plan.row + tn_round_up(tokens->dims[1] * sizeof(float), ALIGNMENT);
    plan.kernel = plan.tokens + tn_round_up(FEW_TOKENS * prepared_token_bytes(graph, step), ALIGNMENT);
    plan.total = plan.kernel + kernel_bytes;
    return plan;
}

uint64_t tn__products_work_bytes(const tn_graph *graph, const tn__step *step) {
    return plan_work(graph, step).total;
}

uint64_t tn__products_shared_bytes(const tn_graph *graph, const tn__step *step) {
    uint64_t bound = tn_graph_value(graph, step->tokens)->dims[0];
    return bound > FEW_TOKENS ? bound * prepared_token_bytes(graph, step) : 0;
}

static void prepare_range(const tn__task *task, size_t first, size_t end, size_t token_count, float *row,
                          void *to) {
    const tn__step *step = task->step;
    const tn__token_form *form = form_of(task->graph, step);
    size_t depth = tn_graph_value(task->graph, step->tokens)->dims[1];
    for (size_t t = first; t < end; t++) {
        const float *x = (const float *)task->addresses[step->tokens] + t * depth;
        if (step->norm)
            tn__norm_row(task, step->norm, x, form ? row : (float *)to + t * depth);
        if (form)
            form->prepare(step->norm ? row : x, depth, t, token_count, to);
    }
}

static const void *prepare(const tn__task *task, const work_plan *plan, size_t token_count) {
    float *row = (float *)(task->work + plan->row);
    if (prepared_token_bytes(task->graph, task->step) == 0)
        return task->addresses[task->step->tokens];
    if (token_count <= FEW_TOKENS) {
        prepare_range(task, 0, token_count, token_count, row, task->work + plan->tokens);
        return task->work + plan->tokens;
    }
    for (uint64_t first, end; tn__pool_take(task->pool, token_count, UINT64_MAX, &first, &end);)
        prepare_range(task, first, end, token_count, row, task->shared);
    tn__pool_barrier(task->pool);
    return task->shared;
}

/* One product of the step, ready for its panels to be run. */
typedef struct factor {
    const tn__matmul_kernel *kernel;
    tn__product product;
    const uint8_t *weights;
    const float *bias;
    size_t row_count, row_bytes;
} factor;

static factor describe(const tn__task *task, const tn_node *node, tn__product common, uint8_t *results) {
    const tn_value *weight = weight_of(task->graph, node);
    common.type = weight->type;
    common.results = (float *)results;
    return (factor){.kernel = tn__kernel_for(weight),
                    .product = common,
                    .weights = task->addresses[tn_node_operand(task->graph, node, 1)],
                    .bias = tn__input(task, node, 2),
                    .row_count = weight->dims[0],
                    .row_bytes = tn_type_bytes(weight->type, weight->dims[1])};
}

static size_t rows_from(const factor *self, size_t row) {
    return self->row_count - row < TN__PANEL_ROWS ? self->row_count - row : TN__PANEL_ROWS;
}

/* Multiplies the panels at `row` and at every `row_stride` rows after it. */
static float *multiply_panels(factor *self, size_t row, size_t row_stride) {
    tn__product *product = &self->product;
    product->panel = self->weights + row * self->row_bytes;
    product->panel_count = (self->row_count - row + row_stride - 1) / row_stride;
    product->panel_stride = row_stride * self->row_bytes;
    product->row_count = rows_from(self, row);
    self->kernel->multiply(product);
    for (float *results = product->results; self->bias && row < self->row_count; row += row_stride)
        for (size_t t = 0; t < product->token_count; t++, results += TN__PANEL_ROWS)
            tn__add(results, self->bias + row, results, rows_from(self, row));
    return product->results;
}

static void store_panel(const factor *self, const float *results, size_t row, const float *residual, float *to) {
    size_t count = rows_from(self, row);
    for (size_t t = 0, at = row; t < self->product.token_count;
         t++, at += self->row_count, results += TN__PANEL_ROWS) {
        if (residual)
            tn__add(results, residual + at, to + at, count);
        else if (count == TN__PANEL_ROWS)
            memcpy(to + at, results, TN__PANEL_ROWS * sizeof *to);
        else
            memcpy(to + at, results, count * sizeof *to);
    }
}

/* Runs items `first` to `end` of the `item_count` of one product, or of the two that the last node joins. Item i is
 * panels i, i + item_count, i + 2 item_count..., so consecutive items go on with the same streams. */
static void run_items(const tn__task *task, const work_plan *plan, const tn__product *common, const tn_node *node,
                      size_t first, size_t end, size_t item_count) {
    const tn_graph *graph = task->graph;
    const tn__step *step = task->step;
    const tn_node *last = step->last, *partner = NULL;
    const float *residual = NULL;
    bool activates = last && last->op == TN_OP_ACTIVATE;
    int64_t activation = activates ? tn_node_integer(graph, last, TN_ATTRIBUTE_ACTIVATION) : 0;
    bool comes_first = last && tn_node_input(graph, last, 0) == tn_node_result(graph, step->products[0], 0);
    if (last && !activates)
        residual = tn__input(task, last, comes_first ? 1 : 0);
    if (activates && step->product_count == 2) {
        node = step->products[comes_first ? 0 : 1];
        partner = step->products[comes_first ? 1 : 0];
    }
    factor leading = describe(task, node, *common, task->work + plan->results[0]);
    factor second = describe(task, partner ? partner : node, *common, task->work + plan->results[1]);
    float *to = tn__result(task, last ? last : node);
    size_t row_stride = item_count * TN__PANEL_ROWS, panel_results = common->token_count * TN__PANEL_ROWS;

    for (size_t row = first * TN__PANEL_ROWS; row < end * TN__PANEL_ROWS; row += TN__PANEL_ROWS) {
        float *results = multiply_panels(&leading, row, row_stride);
        if (activates)
            tn__activate(activation, results, partner ? multiply_panels(&second, row, row_stride) : NULL, results,
                         leading.product.panel_count * panel_results);
        for (size_t p = 0; p < leading.product.panel_count; p++)
            store_panel(&leading, results + p * panel_results, row + p * row_stride, residual, to);
    }
}

/* As many as the kernels take, and as leave each thread a few items. */
static size_t choose_stream_count(const tn__task *task, size_t token_count) {
    size_t row_count = 0;
    for (uint32_t i = 0; i < task->step->product_count; i++) {
        const tn_value *weight = weight_of(task->graph, task->step->products[i]);
        if (token_count > tn__kernel_for(weight)->few_tokens)
            return 1;
        row_count += i && task->step->last ? 0 : weight->dims[0];
    }
    size_t count = row_count / TN__PANEL_ROWS / (4 * task->thread_count);
    return count < 1 ? 1 : count < TN__MAX_STREAMS ? count : TN__MAX_STREAMS;
}

void tn__run_products(const tn__task *task) {
    const tn__step *step = task->step;
    const tn_value *tokens = tn_graph_value(task->graph, step->tokens);
    tn__product common = {.depth = tokens->dims[1], .token_count = tn_value_rows(tokens, task->counts)};
    if (common.token_count == 0)
        return;
    work_plan plan = plan_work(task->graph, step);
    common.tokens = prepare(task, &plan, common.token_count);
    common.work = task->work + plan.kernel;

    /* The items of all products are numbered in one run. */
    uint32_t count = step->last ? 1 : step->product_count;
    uint64_t starts[TN__MAX_PRODUCTS + 1] = {0},
                                       item_rows = TN__PANEL_ROWS * choose_stream_count(task, common.token_count);
    for (uint32_t i = 0; i < count; i++)
        starts[i + 1] =
            starts[i] + (weight_of(task->graph, step->products[i])->dims[0] + item_rows - 1) / item_rows;
    for (uint64_t first, end; tn__pool_take(task->pool, starts[count], UINT64_MAX, &first, &end);) {
        for (uint32_t i = 0; i < count; i++) {
            uint64_t from = first > starts[i] ? first : starts[i], to = end < starts[i + 1] ? end : starts[i + 1];
            if (from < to)
                run_items(task, &plan, &common, step->products[i], from - starts[i], to - starts[i],
                          starts[i + 1] - starts[i]);
        }
    }
}
