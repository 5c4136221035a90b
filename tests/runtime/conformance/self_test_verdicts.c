/* usage: self_test_verdicts DEVICE (run | recall) [PLUGIN...]
 * Asks the self-test about each node of a few layers, and prints "OP<tab>status<tab>reason". */
#include "conformance/chains.h"
#include "conformance/self_test.h"

static tn_status ask(tn__self_test *test, tn_device *device, void (*chain)(tn__trial *), bool may_run,
                     tn_error *error) {
    tn__case spec = {.chain = chain,
                     .type = TN_TYPE_Q4_K,
                     .value_type = TN_TYPE_F16,
                     .width = 256,
                     .height = chain == tn__chain_mamba2 ? 4 : 512,
                     .head_count = 2,
                     .group = 2,
                     .head_size = 128,
                     .value_size = 128,
                     .pair_count = 32,
                     .page_length = 32,
                     .state_size = 16,
                     .expert_count = 4,
                     .chosen_count = 2,
                     TN__STEPS(8)};
    tn__trial trial;
    tn_status status = tn__trial_build(&trial, &spec, error);
    for (uint32_t n = 0; status == TN_OK && n < trial.graph->node_count; n++) {
        tn_error reason = {""};
        tn_status verdict = tn__self_test_node(test, device, trial.graph, n, may_run, &reason);
        printf("%s\t%d\t%s\n", tn_op_name(tn_graph_node(trial.graph, n)->op), verdict,
               verdict ? reason.message : "");
    }
    tn__trial_destroy(&trial);
    return status;
}

int main(int count, char **arguments) {
    if (count < 3)
        return 2;
    tn_registry_options options = {
        .size = sizeof options, .files = (const char *const *)arguments + 3, .file_count = (uint32_t)count - 3};
    void (*const chains[])(tn__trial *) = {tn__chain_attention, tn__chain_hidden, tn__chain_tied,
                                           tn__chain_experts,   tn__chain_mamba2, tn__chain_copied};
    tn_registry *registry = NULL;
    tn__self_test *test = NULL;
    tn_device *devices[TN_MAX_DEVICES];
    uint32_t device_count;
    tn_error error;
    tn_status status = tn_registry_create(&options, &registry, &error);
    if (status == TN_OK)
        status = tn_registry_select(registry, arguments[1], devices, TN_MAX_DEVICES, &device_count, &error);
    if (status == TN_OK)
        status = tn__self_test_create(registry, &test, &error);
    for (size_t i = 0; i < sizeof chains / sizeof *chains && status == TN_OK; i++)
        status = ask(test, devices[0], chains[i], strcmp(arguments[2], "run") == 0, &error);
    if (status != TN_OK)
        fprintf(stderr, "%s\n", error.message);
    tn__self_test_destroy(test);
    tn_registry_destroy(registry);
    return status != TN_OK;
}
