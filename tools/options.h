/* The command line. One table, in option_table.c, feeds the parser, the help, man pages and completions. */
#ifndef TENON_TOOLS_OPTIONS_H
#define TENON_TOOLS_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>
#include <tenon/status.h>

enum {
    RUN = 1 << 0,
    DEVICES = 1 << 1,
    INSPECT = 1 << 2,
    TOKENIZE = 1 << 3,
    PERPLEXITY = 1 << 4,
    BENCH = 1 << 5,
    PULL = 1 << 6,
    PLAN = 1 << 7,
    CHECK = 1 << 8,
    EMBED = 1 << 9,
    CONVERT = 1 << 10,
    TEMPLATE = 1 << 11,
    SERVE = 1 << 12,
    FROM_ENVIRONMENT = 1 << 30, /* of an option: TENON_ and any of its names, in capitals, gives its default */
};

#define WITH_PATH_OPERANDS (INSPECT | CHECK | CONVERT)
#define MOST_OPTIONS 256
#define MOST_VALUES 1024

typedef struct text_list {
    uint32_t count;
    const char *items[MOST_VALUES];
} text_list;

typedef struct integer_list {
    uint32_t count;
    int64_t items[MOST_VALUES];
} integer_list;

/* Text points into argv or the environment, and is NULL if it was not given. */
typedef struct options {
    const char *operand, *second_operand; /* the arguments that are no options */
    const char *model, *repository, *repository_file, *token;
    const char *prompt, *file;
    const char *devices, *key_type, *value_type;
    const char *shape, *type, *save, *format;
    const char *pooling, *separator;
    int64_t norm_order;
    const char *cpu_variant, *trace, *filter, *prompt_cache;
    text_list plugin_folders, plugins, disabled_plugins, stops, biases;
    text_list adapters, scaled_adapters;
    const char *system_prompt, *system_prompt_file, *template_file, *template_arguments;
    const char *grammar, *grammar_file, *schema, *schema_file;
    const char *host, *alias, *api_key_file, *slot_folder, *reasoning_format;
    const char *reasoning, *reasoning_effort;
    int64_t reasoning_budget;
    text_list api_keys, origins, hosts;
    int64_t port, queue_length, body_limit, drain_limit;
    double ping_interval;
    bool embeddings, no_page, no_slots, no_prefill, no_reuse, no_conversation, pure;
    int64_t time_limit;
    const char *ignored_text;
    bool ignored_flag;
    const char *gpu_layers, *tensor_split, *fit_target;
    text_list overrides, device_memory;
    int64_t cpu_expert_layers;
    bool cpu_experts, cache_on_cpu, require_gpu, no_streaming, dot, flags;
    bool list_devices, perf, matrix, quick;
    integer_list prompt_counts, generated_counts, depths, thread_counts, sequence_counts;
    int64_t sequence_count, keep;
    bool context_shift, prompt_cache_read_only, deterministic;
    int64_t predict, context_length, batch, step_tokens, threads, seed, top_k, penalty_window, chunks, repetitions;
    double temperature, top_p, min_p, repeat_penalty, frequency_penalty, presence_penalty;
    bool help, offline, raw, escape, ignore_end, json, no_bos, no_parse_special, verbose, quiet;
} options;

typedef enum option_kind { FLAG, TEXT, INTEGER, REAL, TEXTS, INTEGERS } option_kind;

typedef struct option {
    const char *names;      /* separated by ", " */
    const char *value_name; /* in brackets if the value may be left out */
    unsigned commands;
    option_kind kind;
    size_t offset;        /* in `options` */
    const char *fallback; /* the default, as it would be typed */
    double least, most;   /* of a number */
    const char *help;
} option;

/* Ends with NULL names. */
extern const option option_table[];

/* As in llama.cpp, an underscore may stand for a dash. */
bool option_has_name(const option *entry, const char *word, size_t length);

typedef struct variable {
    char name[48];
} variable;

/* Moves `names` past one name of an option, and gives its variable: TENON_CPU_MOE for --cpu-moe. */
variable next_variable(const char **names);
/* The one to show to a user. Its name is empty if the option has none. */
variable usual_variable(const option *entry);

/* One of llama-server's variables, and the option that it gives a default to. */
typedef struct server_variable {
    const char *name, *option;
    bool opposite; /* 0 sets the flag */
} server_variable;

/* Ends with a NULL name. */
extern const server_variable server_variables[];

/* 1 for a word such as "on" or "true", 0 for its opposite, and -1 for any other. */
int read_switch(const char *text);

/* Fails with TN_ERROR_INVALID, the status of a wrong call. */
tn_status parse_options(unsigned command, int count, char **arguments, options *parsed, tn_error *error);
void print_options(unsigned command);

#endif
