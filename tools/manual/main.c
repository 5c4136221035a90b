/* write-manual FOLDER VERSION DATE. The folder must exist, with man1/ in it. */
#include <errno.h>
#include <stdlib.h>

#include "../commands.h"
#include "manual.h"

#define ROW(name, bit, usage, summary) {#name, bit, usage, summary},
const subcommand subcommands[] = {COMMANDS(ROW){NULL, 0, NULL, NULL}};

typedef struct output {
    char path[FILENAME_MAX];
    FILE *stream;
} output;

static _Noreturn void fail(const output *file, const char *cause) {
    fprintf(stderr, "write-manual: cannot write %s: %s\n", file->path, cause);
    exit(1);
}

static void finish(output *file) {
    if (file->stream && (ferror(file->stream) || fclose(file->stream) != 0))
        fail(file, strerror(errno));
}

/* Finishes the file before. */
static FILE *begin(output *file, const char *folder, const char *name) {
    finish(file);
    if (snprintf(file->path, sizeof file->path, "%s/%s", folder, name) >= (int)sizeof file->path)
        fail(file, "the path is too long");
    if (!(file->stream = fopen(file->path, "w")))
        fail(file, strerror(errno));
    return file->stream;
}

int main(int count, char **arguments) {
    if (count != 4) {
        fputs("usage: write-manual FOLDER VERSION DATE\n", stderr);
        return 2;
    }
    const char *folder = arguments[1];
    edition release = {arguments[2], arguments[3]};
    output file = {"", NULL};
    write_overview_page(begin(&file, folder, "man1/tenon.1"), release);
    for (const subcommand *command = subcommands; command->name; command++) {
        char name[64];
        snprintf(name, sizeof name, "man1/tenon-%s.1", command->name);
        write_command_page(begin(&file, folder, name), release, command);
    }
    write_bash_completion(begin(&file, folder, "tenon.bash"));
    write_zsh_completion(begin(&file, folder, "tenon.zsh"));
    write_fish_completion(begin(&file, folder, "tenon.fish"));
    finish(&file);
    return 0;
}
