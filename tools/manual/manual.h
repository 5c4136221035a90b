/* A program that the build runs to write the man pages and completions. In a cross build it is compiled for the
 * building machine, so it uses only ISO C. */
#ifndef TENON_TOOLS_MANUAL_H
#define TENON_TOOLS_MANUAL_H

#include <stdio.h>

#include "../options.h"

typedef struct subcommand {
    const char *name;
    unsigned bit;
    const char *usage, *summary;
} subcommand;

/* Ends with a NULL name. */
extern const subcommand subcommands[];

typedef struct edition {
    const char *version, *date;
} edition;

void write_overview_page(FILE *out, edition release);
void write_command_page(FILE *out, edition release, const subcommand *command);

void write_bash_completion(FILE *out);
void write_zsh_completion(FILE *out);
void write_fish_completion(FILE *out);

#endif
