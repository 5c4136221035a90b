/* A chore's graph has a symbol for each kind, which counts its rows. Its ports are the rows and the second list of
 * each kind, then for reading or writing the bytes of each state. */
#include "memory/rows.h"

#include "models/network.h"

static void add_chore(tn_builder *builder, tn__chore chore, const tn__state *state, const tn_value_id lists[2],
                      tn_value_id frequencies[2]) {
    if ((chore == TN__COPY && state->kind == TN__RECURRENT) || (chore == TN__TURN && !state->rope))
        return;
    tn_value_id array = tn__declare_state(builder, state);
    tn_value_id x = chore == TN__WRITE
                        ? tn_builder_declare(builder, TN_VALUE_INPUT, NULL, state->value.type, state->kind + 1,
                                             (uint64_t[]){0, tn_value_width(&state->value)}, 2)
                        : tn_builder_add(builder, chore == TN__TURN ? TN_OP_GATHER_ROWS : TN_OP_READ_ROWS,
                                         TN__IDS(array, lists[0]), TN_NO_VALUE, NULL, 0);
    if (chore == TN__TURN)
        x = tn__turn_keys(builder, state, x, lists[1], frequencies);
    if (chore == TN__READ)
        tn_builder_output(builder, x);
    else
        tn_builder_add(builder, chore == TN__TURN ? TN_OP_SCATTER_ROWS : TN_OP_WRITE_ROWS,
                       TN__IDS(x, lists[chore == TN__COPY]), array, NULL, 0);
}

tn_status tn__build_chore(const tn__state *states, uint32_t state_count, tn__chore chore, tn_graph **graph,
                          tn_error *error) {
    static const uint32_t bounds[TN__KIND_COUNT] = {TN__PAGE_LENGTH, TN__PAGE_LENGTH, 1};
    tn_builder *builder;
    TN_TRY(tn_builder_create(bounds, TN__KIND_COUNT, &builder, error));
    tn_value_id lists[TN__KIND_COUNT][2], frequencies[] = {TN_NO_VALUE, TN_NO_VALUE};
    for (uint32_t i = 0; i < 2 * TN__KIND_COUNT; i++)
        lists[i / 2][i % 2] =
            tn_builder_declare(builder, TN_VALUE_INPUT, NULL, TN_TYPE_I32, i / 2 + 1, &(uint64_t){0}, 1);
    for (uint32_t i = 0; i < state_count; i++)
        add_chore(builder, chore, &states[i], lists[states[i].kind], frequencies);
    return tn_builder_finish(builder, graph, error);
}

tn_status tn__change_rows(const tn__row_mover *mover, tn__chore chore, tn__kind kind, const int32_t *rows,
                          const int32_t *second, uint32_t count, tn_error *error) {
    uint32_t counts[TN__KIND_COUNT] = {0};
    counts[kind] = count;
    mover->data[2 * (size_t)kind] = (void *)rows;
    mover->data[2 * (size_t)kind + 1] = (void *)second;
    tn_run run = {sizeof run, mover->first_graph + chore, counts, mover->data};
    return tn_plan_run(mover->plan, &run, count != 0, error);
}

tn_status tn__carry_rows(const tn__row_mover *mover, tn__chore chore, tn__kind kind, const int32_t *rows,
                         uint32_t count, const uint8_t *host, uint32_t first, uint32_t total, tn_error *error) {
    for (uint32_t i = 0; i < mover->state_count; i++) {
        uint64_t bytes = mover->states[i].kind == kind ? tn__row_bytes(&mover->states[i]) : 0;
        mover->data[tn__chore_ports(i)] = (void *)(host + first * bytes);
        host += total * bytes;
    }
    return tn__change_rows(mover, chore, kind, rows, NULL, count, error);
}
