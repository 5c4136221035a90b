/* `tenon convert`: writes a model as a GGUF of another type. */
#include <signal.h>

#include "job.h"

static volatile sig_atomic_t interruption;

static void note_interruption(int number) {
    interruption = number;
}

static int32_t follow(void *user, const char *what, uint64_t done, uint64_t total) {
    return show_progress(user, what, done, total) || interruption;
}

/* A signal cancels, so that a partial file is removed, and then ends the process as it would have. */
static tn_status save(const tn_model *model, const char *path, tn_error *error) {
    static const int endings[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++)
        if (signal(endings[i], note_interruption) == SIG_IGN)
            signal(endings[i], SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    tn_status status = tn_model_save(model, path, follow, NULL, error);
    if (status == TN_ERROR_CANCELLED) {
        say(LOG_ERROR, "interrupted; %s is as it was", path);
        signal(interruption, SIG_DFL);
        raise(interruption);
    }
    return status;
}

tn_status convert_command(job *self, tn_error *error) {
    const options *given = &self->options;
    if (!given->operand || !given->second_operand || !*given->second_operand)
        return TN_FAIL(error, WRONG_CALL, "name a model and a GGUF to write: tenon convert SRC DST --type TYPE");
    if (!given->type)
        return TN_FAIL(error, WRONG_CALL, "choose a type, as in --type Q4_K_M");
    double began = seconds_now();
    tn_convert_options wanted = {.size = sizeof wanted,
                                 .flags = TN_CONVERT_TO_GGUF | (given->pure ? TN_CONVERT_PURE : 0),
                                 .type = given->type,
                                 .thread_count = given->threads > 0 ? (uint32_t)given->threads : 0,
                                 .log = log_line};
    tn_status status = tn_model_convert(given->operand, &wanted, &self->model, error);
    if (status == TN_OK)
        status = save(self->model, given->second_operand, error);
    TN_TRY(status == TN_ERROR_INVALID ? WRONG_CALL : status);

    tn_model_info info = {.size = sizeof info};
    tn_model_get_info(self->model, &info);
    say(TN_LOG_INFO, "%s: %s, %.2f bits a weight, written in %.1f s", given->second_operand,
        tn_format_size(info.weight_bytes).text,
        info.parameter_count ? 8.0 * (double)info.weight_bytes / (double)info.parameter_count : 0,
        seconds_now() - began);
    return TN_OK;
}
