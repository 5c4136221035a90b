/* What a subcommand works with. It opens what it needs, and main() closes it all. */
#ifndef TENON_TOOLS_JOB_H
#define TENON_TOOLS_JOB_H

#include <stdatomic.h>
#include <tenon/tenon.h>

#include "console.h"
#include "options.h"

/* The status of a wrong call, which makes the command exit with 2 where any other failure gives 1. */
#define WRONG_CALL (-1)
/* A failure that the results already tell of, and that needs no message. */
#define REPORTED_FAILURE (-2)

/* The logits that the device ranks: enough for the usual top-k and some bans, and more for penalties. */
enum { BEST_COUNT = 64, MOST_BEST = 256 };
enum { MOST_ADAPTERS = 64 };

typedef struct job {
    options options;
    char *pulled_path;
    char *overrides, *device_memory; /* the repeated options, joined */
    char *adapter_lists[2];          /* which `adapters` point into */
    const char *adapters[MOST_ADAPTERS];
    float adapter_scales[MOST_ADAPTERS];
    uint32_t adapter_count;
    struct trace *trace;
    tn_registry *registry;
    tn_model *model;
    tn_tokenizer *tokenizer;
    tn_context *context;
    tn_context_info info;  /* of the context, when it was made or loaded */
    atomic_bool abandoned; /* cancels a load, from any thread */
    char *text;
    size_t text_length;
    tn_token *tokens;
    size_t token_count;
    float *logits;
    tn_token best_tokens[MOST_BEST];
    float best_logits[MOST_BEST];
} job;

/* Loads what -dev needs, and says what is wrong or missing. */
tn_status open_registry(job *self, tn_error *error);
/* Probes and loads every plugin anew, and leaves the verdicts to the caller. */
tn_status survey_registry(job *self, tn_error *error);

/* Under a launcher, opens the registry with the devices of all ranks. A worker stays in it until the job ends, and
 * has then `served`. */
tn_status join_launched(job *self, bool surveys, bool *served, tn_error *error);

/* Sets `pulled_path`. */
tn_status pull_model(job *self, const char *name, tn_error *error);

/* From -m, -hf or the operand. */
tn_status open_model(job *self, uint32_t flags, tn_error *error);

/* The same, or random weights from --shape. */
tn_status open_subject(job *self, tn_error *error);

/* Plans, in place of any earlier context, with room in `logits` for `step_outputs` rows or one. `wanted` has what
 * the command chooses itself, and the rest comes from its flags. */
tn_status open_context(job *self, tn_context_options wanted, tn_error *error);

/* What `run` wants, and so what `plan` shows. */
tn_context_options usual_context(const job *self);

/* Refuses an encoder. */
tn_status require_logits(const job *self, tn_error *error);

/* Appends tokens to sequence 0, with the logits of the last `output_count` in `logits`. */
tn_status decode_tokens(job *self, const tn_token *tokens, size_t count, uint32_t output_count, tn_error *error);

/* Loads the weights, and says where they went. */
tn_status load_context(job *self, tn_error *error);

/* The device that does most of the work, and the threads that it uses. */
tn_device *main_device(const job *self);
uint32_t threads_of(const tn_device *device, uint32_t asked);

/* Sets `text`, from -p or -f. Unless `exact`, a file loses its byte-order mark, the CR of each CRLF, and one line
 * end at its very end. */
tn_status read_text(job *self, bool exact, tn_error *error);

/* Turns escapes into their characters, in place, and gives the new length. */
size_t unescape(char *text, size_t length);

/* Sets `tokenizer` and `tokens`, from `model` and `text`. */
tn_status tokenize_text(job *self, uint32_t flags, tn_error *error);

/* That of --pooling, or else the model's. */
tn_status choose_pooling(const job *self, tn_pooling *pooling, tn_error *error);

/* As --embd-normalize says. False if the row is not finite. */
bool normalise_row(float *row, size_t width, int64_t order);

/* trace.c. Opening and closing do nothing without --trace. */
tn_status open_trace(job *self, tn_error *error);
tn_status close_trace(job *self, tn_error *error);
void drop_partial_trace(void); /* from any thread, before the process ends */
void write_trace_event(void *user, const tn_trace_event *event);

void close_job(job *self);

tn_status bench_command(job *self, tn_error *error);
tn_status check_command(job *self, tn_error *error);
tn_status convert_command(job *self, tn_error *error);
tn_status devices_command(job *self, tn_error *error);
tn_status embed_command(job *self, tn_error *error);
tn_status inspect_command(job *self, tn_error *error);
tn_status perplexity_command(job *self, tn_error *error);
tn_status plan_command(job *self, tn_error *error);
tn_status pull_command(job *self, tn_error *error);
tn_status run_command(job *self, tn_error *error);
tn_status serve_command(job *self, tn_error *error);
tn_status template_command(job *self, tn_error *error);
tn_status tokenize_command(job *self, tn_error *error);

#endif
