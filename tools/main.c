/* The `tenon` command. */
#include <errno.h>
#include <stdlib.h>

#include "commands.h"
#include "job.h"

static const struct command {
    const char *name;
    unsigned bit;
    tn_status (*run)(job *self, tn_error *error);
    const char *usage, *summary;
} commands[] = {
#define ROW(name, bit, usage, summary) {#name, bit, name##_command, usage, summary},
    COMMANDS(ROW)
#undef ROW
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
