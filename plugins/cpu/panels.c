/* A panel's results are finished (bias, activation, residual) while they are in the cache. */
#include "panels.h"

/* A thread's scratch holds the results of two products, then what the kernel needs. */
static size_t results_bytes(const tn_graph *graph, const tn__step *step) {
    const tn_value *result = tn_result_value(graph, step->products[0], 0);
    size_t rows = result->dims[0] * result->dims[1] / tn__matrix_height(tn__operand(graph, step->products[0], 1));
    for (uint32_t i = 0; i < step->product_count; i++) {
        size_t streamed = tn__kernel_for(tn__operand(graph, step->products[i], 1))->few_tokens * TN__MAX_STREAMS;
        rows = streamed > rows ? streamed : rows;
    }
    return rows * TN__PANEL_ROWS * sizeof(float);
}

size_t tn__panels_work_bytes(const tn_graph *graph, const tn__step *step) {
    size_t most = 0;
    for (uint32_t i = 0; i < step->product_count; i++) {
        size_t bytes = tn__kernel_for(tn__operand(graph, step->products[i], 1))->work_bytes;
        most = bytes > most ? bytes : most;
    }
    return 2 * results_bytes(graph, step) + tn_round_up(most, 64);
}

/* One product of the step, ready for its panels to be run. */
typedef struct factor {
    const tn__matmul_kernel *kernel;
    tn__product product;
    const uint8_t *weights;
    const float *bias;
    size_t row_count, row_bytes;
    size_t end_row; /* of the team's part */
} factor;

static size_t team_row(const tn__task *task, uint32_t team, const tn_node *node) {
    return tn__team_first_panel(task->pool, team, tn__operand(task->graph, node, 1)) * TN__PANEL_ROWS;
}

static factor describe(const tn__task *task, const tn__batch *batch, const tn_node *node, size_t place) {
    const tn_value *weight = tn__operand(task->graph, node, 1);
    const uint8_t *weights = task->addresses[tn_node_operand(task->graph, node, 1)];
    const float *bias = tn__input(task, node, node->op == TN_OP_MATMUL ? 2 : 3);
    size_t depth = tn__matrix_depth(weight), bytes = results_bytes(task->graph, task->step);
    return (factor){.kernel = tn__kernel_for(weight),
                    .product = {.type = weight->type,
                                .depth = depth,
                                .tokens = batch->tokens,
                                .token_count = batch->token_count,
                                .results = (float *)(task->work + place * bytes),
                                .work = task->work + 2 * bytes},
                    .weights = weights + batch->expert * tn__matrix_bytes(weight, weight->layout),
                    .bias = bias ? bias + batch->expert * tn__matrix_height(weight) : NULL,
                    .row_count = tn__matrix_height(weight),
                    .end_row = team_row(task, task->team + 1, node),
                    .row_bytes = tn_type_bytes(weight->type, depth)};
}

static size_t rows_from(const factor *self, size_t row) {
    return self->row_count - row < TN__PANEL_ROWS ? self->row_count - row : TN__PANEL_ROWS;
}

/* Multiplies the panels at `row` and at every `row_stride` rows after it. */
static float *multiply_panels(factor *self, size_t row, size_t row_stride) {
    tn__product *product = &self->product;
    product->panel = self->weights + row * self->row_bytes;
    product->panel_count = (self->end_row - row + row_stride - 1) / row_stride;
    product->panel_stride = row_stride * self->row_bytes;
    product->row_count = rows_from(self, row);
    self->kernel->multiply(product);
    for (float *results = product->results; self->bias && row < self->end_row; row += row_stride)
        for (size_t t = 0; t < product->token_count; t++, results += TN__PANEL_ROWS)
            tn__add(results, self->bias + row, results, rows_from(self, row));
    return product->results;
}

static void store_panel(const factor *self, const uint32_t *rows, const float *results, size_t row,
                        const float *residual, float *to) {
    size_t count = rows_from(self, row);
    for (size_t t = 0; t < self->product.token_count; t++, results += TN__PANEL_ROWS) {
        size_t at = (rows ? rows[t] : t) * self->row_count + row;
        if (residual)
            tn__add(results, residual + at, to + at, count);
        else if (count == 16) /* a constant size needs no call */
            memcpy(to + at, results, 16 * sizeof *to);
        else
            memcpy(to + at, results, count * sizeof *to);
    }
}

/* Runs items `first` to `end` of the `item_count` of one product, or of the two that the last node joins. Item i is
 * panels i, i + item_count, i + 2 item_count..., so consecutive items go on with the same streams. */
static void run_product(const tn__task *task, const tn__batch *batch, const tn_node *node, size_t first, size_t end,
                        size_t item_count) {
    const tn_graph *graph = task->graph;
    const tn__step *step = task->step;
    const tn_node *last = step->last, *partner = NULL;
    const float *residual = NULL;
    bool activates = last && last->op == TN_OP_ACTIVATE;
    bool comes_first = last && tn_node_input(graph, last, 0) == tn_node_result(graph, step->products[0], 0);
    if (last && !activates)
        residual = tn__input(task, last, comes_first ? 1 : 0);
    if (activates && step->product_count == 2) {
        node = step->products[comes_first ? 0 : 1];
        partner = step->products[comes_first ? 1 : 0];
    }
    factor leading = describe(task, batch, node, 0);
    factor second = describe(task, batch, partner ? partner : node, 1);
    float *to = tn__result(task, last ? last : node, 0);
    size_t row_stride = item_count * TN__PANEL_ROWS, panel_results = batch->token_count * TN__PANEL_ROWS;
    size_t start = team_row(task, task->team, node);

    for (size_t row = start + first * TN__PANEL_ROWS; row < start + end * TN__PANEL_ROWS; row += TN__PANEL_ROWS) {
        float *results = multiply_panels(&leading, row, row_stride);
        if (activates)
            tn__activate_row(task, last, results, partner ? multiply_panels(&second, row, row_stride) : NULL,
                             results, leading.product.panel_count * panel_results);
        for (size_t p = 0; p < leading.product.panel_count; p++)
            store_panel(&leading, batch->rows, results + p * panel_results, row + p * row_stride, residual, to);
    }
}

/* Two products that the last node joins share their items. */
static uint32_t separate_products(const tn__step *step) {
    return step->last ? 1 : step->product_count;
}

/* As many panels as the kernels take, and as leave each thread a few items. */
static size_t choose_item_rows(const tn__task *task, size_t token_count) {
    size_t row_count = 0;
    for (uint32_t i = 0; i < task->step->product_count; i++) {
        const tn_node *product = task->step->products[i];
        if (token_count > tn__kernel_for(tn__operand(task->graph, product, 1))->few_tokens)
            return TN__PANEL_ROWS;
        row_count += i < separate_products(task->step) ? tn_result_value(task->graph, product, 0)->dims[1] : 0;
    }
    size_t count = row_count / TN__PANEL_ROWS / (4 * task->thread_count);
    return TN__PANEL_ROWS * (count < 1 ? 1 : count < TN__MAX_STREAMS ? count : TN__MAX_STREAMS);
}

static size_t items_of(const tn__task *task, uint32_t product, size_t item_rows) {
    const tn_node *node = task->step->products[product];
    return (team_row(task, task->team + 1, node) - team_row(task, task->team, node) + item_rows - 1) / item_rows;
}

size_t tn__count_items(const tn__task *task, size_t token_count) {
    size_t count = 0, item_rows = choose_item_rows(task, token_count);
    for (uint32_t i = 0; i < separate_products(task->step); i++)
        count += items_of(task, i, item_rows);
    return count;
}

void tn__run_items(const tn__task *task, const tn__batch *batch, size_t first, size_t end) {
    size_t start = 0, item_rows = choose_item_rows(task, batch->token_count);
    for (uint32_t i = 0; i < separate_products(task->step) && start < end; i++) {
        size_t count = items_of(task, i, item_rows);
        if (first < start + count)
            run_product(task, batch, task->step->products[i], first > start ? first - start : 0,
                        end - start < count ? end - start : count, count);
        start += count;
    }
}
