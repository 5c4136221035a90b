/* usage: reference_dump PLUGIN OP TYPE_NUMBER FILE
 * Runs the small cases of an op ("chain" for the chains) on a plugin. For each it prints the graph as a line of
 * JSON, and writes to FILE the weights and then each step's inputs and outputs: by value id, each after its 64-bit
 * size. */
#include <inttypes.h>
#include <stdlib.h>

#include "conformance/catalog.h"

static void print_graph(const char *label, const tn__trial *trial) {
    static const char *const kinds[] = {"temporary", "input", "output", "weight", "state"};
    const tn_graph *graph = trial->graph;
    printf("{\"label\": \"%s\", \"steps\": %u, \"values\": [", label, trial->spec.step_count);
    for (tn_value_id id = 0; id < graph->value_count; id++) {
        const tn_value *value = tn_graph_value(graph, id);
        printf("%s{\"kind\": \"%s\", \"type\": \"%s\", \"dims\": [", id ? ", " : "", kinds[value->kind],
               tn_type_describe(value->type).name);
        for (uint32_t i = 0; i < value->rank; i++)
            printf("%s%" PRIu64, i ? ", " : "", value->dims[i]);
        printf("]}");
    }
    printf("], \"nodes\": [");
    for (uint32_t n = 0; n < graph->node_count; n++) {
        const tn_node *node = tn_graph_node(graph, n);
        printf("%s{\"op\": \"%s\", \"input_count\": %u, \"operands\": [", n ? ", " : "", tn_op_name(node->op),
               node->input_count);
        for (uint32_t i = 0; i < tn_node_operand_count(node); i++)
            printf("%s%u", i ? ", " : "", tn_node_operand(graph, node, i));
        printf("], \"attributes\": {");
        for (uint32_t i = 0; i < node->attribute_count; i++) {
            tn_attribute attribute = graph->attributes[node->first_attribute + i];
            bool real = attribute.key == TN_ATTRIBUTE_EPSILON || attribute.key == TN_ATTRIBUTE_SCALE ||
                        attribute.key == TN_ATTRIBUTE_CAP || attribute.key == TN_ATTRIBUTE_LIMIT;
            printf("%s\"%s\": %.17g", i ? ", " : "", tn_attribute_name(attribute.key),
                   real ? attribute.value.real : (double)attribute.value.integer);
        }
        printf("}}");
    }
    puts("]}");
}

static void write_values(const tn__trial *trial, tn_value_kind kind, FILE *file) {
    for (tn_value_id id = 0; id < trial->graph->value_count; id++) {
        uint64_t bytes = tn_value_bytes(tn_graph_value(trial->graph, id), trial->counts);
        if (tn_graph_value(trial->graph, id)->kind != kind)
            continue;
        fwrite(&bytes, sizeof bytes, 1, file);
        fwrite(trial->slots[id].data, 1, bytes, file);
    }
}

static tn_status run_steps(tn__trial *trial, tn__rig *rig, FILE *file, tn_error *error) {
    TN_TRY(tn__trial_fill(trial, error));
    TN_TRY(tn__rig_plan(rig, error));
    TN_TRY(tn__rig_load(rig, error));
    write_values(trial, TN_VALUE_WEIGHT, file);
    void *data[TN__MAX_VALUES];
    for (tn_value_id id = 0; id < TN__MAX_VALUES; id++)
        data[id] = trial->slots[id].data;
    for (uint32_t step = 0; step < trial->spec.step_count; step++) {
        TN_TRY(tn__trial_step(trial, step, error));
        TN_TRY(tn__rig_run(rig, trial->counts, data, error));
        write_values(trial, TN_VALUE_INPUT, file);
        write_values(trial, TN_VALUE_OUTPUT, file);
    }
    return TN_OK;
}

static tn_status dump(const tn__target *target, const tn__row *row, tn_type type, FILE *file, tn_error *error) {
    tn__case spec = tn__row_case(row, type);
    tn__trial trial;
    tn_status status = tn__trial_build(&trial, &spec, error);
    if (status != TN_OK && tn_type_describe(type).block_length > 1) {
        status = TN_OK; /* its heads are not whole blocks */
    } else if (status == TN_OK) {
        tn__rig rig;
        tn__rig_init(&rig, target, &trial, row->delivery);
        print_graph(row->label, &trial);
        status = run_steps(&trial, &rig, file, error);
        tn__rig_destroy(&rig);
    }
    tn__trial_destroy(&trial);
    return status;
}

int main(int count, char **arguments) {
    FILE *file = count == 5 ? fopen(arguments[4], "wb") : NULL;
    if (!file)
        return 2;
    tn__target target;
    tn_error error;
    tn_host host = {.size = sizeof host};
    tn_status status = tn__target_load(&target, arguments[1], NULL, &host, &error);
    if (status == TN_OK)
        status = tn__target_open(&target, &error);
    for (const tn__row *row = tn__checked_rows; row->label && status == TN_OK; row++)
        if (!row->large && !row->spec.mixed &&
            strcmp(row->spec.op ? tn_op_name(row->spec.op) : "chain", arguments[2]) == 0)
            status = dump(&target, row, (tn_type)strtoul(arguments[3], NULL, 10), file, &error);
    if (status != TN_OK)
        fprintf(stderr, "%s\n", error.message);
    tn__target_destroy(&target);
    return fclose(file) != 0 || status != TN_OK;
}
