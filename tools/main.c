/* The `tenon` command. */
#include <errno.h>
#include <stdlib.h>

#include "job.h"

static const struct command {
    const char *name;
    unsigned bit;
    tn_status (*run)(job *self, tn_error *error);
    const char *usage, *summary;
} commands[] = {
    {"run", RUN, run_command, "-m MODEL [-p TEXT | -f FILE]", "Answer a prompt, or chat"},
    {"serve", SERVE, serve_command, "-m MODEL", "Serve a model over HTTP"},
    {"embed", EMBED, embed_command, "-m MODEL (-p TEXT | -f FILE)", "Turn each line of a text into a vector"},
    {"pull", PULL, pull_command, "OWNER/REPO[:QUANT]", "Download a model from Hugging Face, and print its path"},
    {"convert", CONVERT, convert_command, "SOURCE DESTINATION --type TYPE",
     "Write a model as a GGUF, quantised or not"},
    {"devices", DEVICES, devices_command, "", "List the devices, and the verdict on each plugin"},
    {"check", CHECK, check_command, "[PLUGIN]",
     "Compare devices with the reference, and check the rules of the ABI"},
    {"plan", PLAN, plan_command, "(-m MODEL | --shape NAME)",
     "Show where a model would run, and why, without loading it"},
    {"inspect", INSPECT, inspect_command, "-m MODEL", "Show a model's metadata and tensors"},
    {"tokenize", TOKENIZE, tokenize_command, "-m MODEL (-p TEXT | -f FILE)", "Turn text into token ids"},
    {"template", TEMPLATE, template_command, "(-m MODEL | --chat-template-file FILE) -f REQUEST",
     "Show the prompt that a chat request becomes"},
    {"perplexity", PERPLEXITY, perplexity_command, "-m MODEL -f FILE", "Measure how well a model predicts a text"},
    {"bench", BENCH, bench_command, "(-m MODEL | --shape NAME)",
     "Measure speed, beside the limits of the hardware"},
};
#define COMMAND_COUNT (sizeof commands / sizeof *commands)

static void print_overview(FILE *stream) {
    fputs("Tenon runs language models.\n\nusage: tenon COMMAND [OPTION...]\n\n", stream);
    for (size_t i = 0; i < COMMAND_COUNT; i++)
        fprintf(stream, "  %-12s%s\n", commands[i].name, commands[i].summary);
    fputs("\n`tenon COMMAND --help` lists a command's options, and `tenon --version` prints the version.\n",
          stream);
}

static tn_status run(const struct command *command, int count, char **arguments, job *self, tn_error *error) {
    if (parse_options(command->bit, count, arguments, &self->options, error) != TN_OK)
        return WRONG_CALL;
    if (self->options.help) {
        printf("%s.\n\nusage: tenon %s %s%s[OPTION...]\n\n", command->summary, command->name, command->usage,
               *command->usage ? " " : "");
        print_options(command->bit);
        return TN_OK;
    }
    set_log_level(self->options.verbose ? TN_LOG_DEBUG : self->options.quiet ? TN_LOG_WARNING : TN_LOG_INFO);
    bool lists = self->options.list_devices || command->bit == DEVICES, served = false;
    if (command->bit & (RUN | SERVE | EMBED | DEVICES | PLAN | PERPLEXITY | BENCH))
        TN_TRY(join_launched(self, lists, &served, error));
    if (served)
        return TN_OK;
    tn_status status = lists ? devices_command(self, error) : command->run(self, error);
    tn_status traced = close_trace(self, status == TN_OK ? error : NULL);
    return status == TN_OK ? traced : status;
}

static int dispatch(int count, char **arguments) {
    static job self;
    const char *name = strcmp(arguments[1], "--list-devices") == 0 ? "devices" : arguments[1];
    if (strcmp(name, "--version") == 0) {
        printf("tenon %s\n", tn_version());
        return 0;
    }
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
        print_overview(stdout);
        return 0;
    }
    for (const struct command *command = commands; command < commands + COMMAND_COUNT; command++) {
        if (strcmp(name, command->name) != 0)
            continue;
        tn_error error = {""};
        tn_status status = run(command, count - 2, arguments + 2, &self, &error);
        if (status == WRONG_CALL)
            say(LOG_ERROR, "%s; see `tenon %s --help`", error.message, name);
        else if (status != TN_OK && status != REPORTED_FAILURE)
            say(LOG_ERROR, "%s", error.message);
        /* Closing waits for the other ranks of a job, so all that there is to say comes first. */
        fflush(stdout);
        int cause = errno;
        close_job(&self);
        errno = cause;
        return status == TN_OK ? 0 : status == WRONG_CALL ? 2 : 1;
    }
    say(LOG_ERROR, "there is no command \"%s\"; see `tenon --help`", name);
    return 2;
}

int main(int count, char **arguments) {
    setvbuf(stderr, NULL, _IOLBF, 0);
    /* hwloc's own plugins look for GPUs and network cards, which would load their libraries at every start. */
    setenv("HWLOC_PLUGINS_PATH", "", 0);
    if (count < 2) {
        print_overview(stderr);
        return 2;
    }
    int status = dispatch(count, arguments);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == 0) {
        say(LOG_ERROR, "cannot write the result: %s", strerror(errno));
        return 1;
    }
    return status;
}
