/* sampler-draw COUNT [SETTING=VALUE | bias=ID:VALUE | accept=ID]... < float32 logits
 * With COUNT 0 it prints the log-probabilities of token 1 and of the best five, with their ids. Otherwise it
 * prints COUNT picks, one a line, and the mean time of a pick on stderr. */
#include <stdlib.h>
#include <tenon/sampler.h>
#include <time.h>

enum { MAX_LOGITS = 1 << 18, MAX_BIASES = 256 };

static const char *value_of(const char *argument, const char *name) {
    size_t length = strlen(name);
    return strncmp(argument, name, length) == 0 && argument[length] == '=' ? argument + length + 1 : NULL;
}

static void set_option(tn_sampler_options *options, const char *argument) {
    static tn_token bias_tokens[MAX_BIASES];
    static float bias_values[MAX_BIASES];
    const struct {
        const char *name;
        float *real;
        uint32_t *whole;
    } settings[] = {
        {"temperature", &options->temperature, NULL},
        {"top_k", NULL, &options->top_k},
        {"top_p", &options->top_p, NULL},
        {"min_p", &options->min_p, NULL},
        {"repeat", &options->repeat_penalty, NULL},
        {"frequency", &options->frequency_penalty, NULL},
        {"presence", &options->presence_penalty, NULL},
        {"window", NULL, &options->penalty_window},
    };
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++) {
        const char *value = value_of(argument, settings[i].name);
        if (value && settings[i].real)
            *settings[i].real = strtof(value, NULL);
        if (value && settings[i].whole)
            *settings[i].whole = (uint32_t)strtoul(value, NULL, 10);
    }
    const char *bias = value_of(argument, "bias");
    if (bias && options->bias_count < MAX_BIASES) {
        char *colon = NULL;
        bias_tokens[options->bias_count] = (tn_token)strtol(bias, &colon, 10);
        bias_values[options->bias_count++] = strtof(colon + 1, NULL);
        options->bias_tokens = bias_tokens;
        options->bias_values = bias_values;
    }
}

int main(int argc, char **argv) {
    static float logits[MAX_LOGITS];
    if (argc < 2)
        return 2;
    uint32_t vocabulary_size = (uint32_t)fread(logits, sizeof *logits, MAX_LOGITS, stdin);
    if (strcmp(argv[1], "0") == 0) {
        tn_token tokens[6] = {1};
        float logprobs[6];
        tn_logprobs(logits, vocabulary_size, tokens[0], logprobs, 5, tokens + 1, logprobs + 1);
        for (int i = 0; i < 6; i++)
            printf("%d %.9g\n", tokens[i], (double)logprobs[i]);
        return 0;
    }
    tn_sampler_options options = {.size = sizeof options, .seed = 1};
    for (int i = 2; i < argc; i++)
        set_option(&options, argv[i]);

    tn_error error;
    tn_sampler *sampler = NULL;
    tn_status status = tn_sampler_create(&options, vocabulary_size, &sampler, &error);
    for (int i = 2; i < argc; i++) {
        const char *token = value_of(argv[i], "accept");
        if (token)
            tn_sampler_accept(sampler, (tn_token)strtol(token, NULL, 10));
    }

    long count = strtol(argv[1], NULL, 10);
    clock_t start = clock();
    for (long i = 0; i < count && status == TN_OK; i++) {
        tn_token token = TN_NO_TOKEN;
        status = tn_sampler_pick(sampler, logits, &token, &error);
        printf("%d\n", token);
    }
    if (status == TN_OK)
        fprintf(stderr, "%.1f us a pick\n", 1e6 * (double)(clock() - start) / CLOCKS_PER_SEC / (double)count);
    else
        fprintf(stderr, "%s\n", error.message);
    tn_sampler_destroy(sampler);
    return status != TN_OK;
}
