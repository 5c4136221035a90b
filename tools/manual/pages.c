/* The man pages: tenon(1), and tenon-COMMAND(1) for each subcommand. */
#include <ctype.h>

#include "manual.h"

typedef struct item {
    const char *term, *meaning;
} item;

static const item variables[] = {
    {"TENON_PLUGIN_PATH", "Folders, separated by colons, to search for plugins before the installed ones."},
    {"TENON_IGNORE_PLUGINS", "Families or plugins, separated by commas, that are never opened."},
    {"TENON_PROBE_TIMEOUT", "The seconds that a plugin has to start and list its devices."},
    {"TENON_CACHE_DIR", "Where notes on plugins and compiled kernels are kept, in place of `~/.cache/tenon`."},
    {"HF_HOME", "Where downloads and the stored token are kept, in place of `~/.cache/huggingface`."},
    {"HF_TOKEN", "An access token for private and gated models."},
    {"HF_ENDPOINT", "A mirror of Hugging Face."},
    {NULL, NULL},
};

static const item exit_statuses[] = {{"0", "Success."}, {"1", "A failure."}, {"2", "A wrong call."}, {NULL, NULL}};

/* What stands between backquotes becomes bold. */
static void put_text(FILE *out, const char *text) {
    bool bold = false;
    if (*text == '.')
        fputs("\\&", out);
    for (; *text; text++) {
        if (*text == '`') {
            bold = !bold;
            fputs(bold ? "\\fB" : "\\fR", out);
        } else if (*text == '\\') {
            fputs("\\e", out);
        } else if (*text == '-') {
            fputs("\\-", out);
        } else if (*text == '\'') {
            fputs("\\(aq", out);
        } else if (*text == '~') {
            fputs("\\(ti", out);
        } else {
            fputc(*text, out);
        }
    }
}

static void put_between(FILE *out, const char *before, const char *text, const char *after) {
    fputs(before, out);
    put_text(out, text);
    fputs(after, out);
}

static void put_items(FILE *out, const item *items) {
    for (; items->term; items++) {
        put_between(out, ".TP\n\\fB", items->term, "\\fR\n");
        put_between(out, "", items->meaning, "\n");
    }
}

/* Hyphenation is off, since it would break flags and variables. */
static void put_title(FILE *out, edition release, const char *command) {
    fputs(*command ? ".TH TENON\\-" : ".TH TENON", out);
    for (; *command; command++)
        fputc(toupper(*command), out);
    fprintf(out, " 1 %s \"Tenon %s\" \"Tenon Manual\"\n.nh\n.ad l\n.SH NAME\n", release.date, release.version);
}

void write_overview_page(FILE *out, edition release) {
    put_title(out, release, "");
    fputs("tenon \\- run language models\n"
          ".SH SYNOPSIS\n\\fBtenon\\fR \\fICOMMAND\\fR [\\fIOPTION\\fR...]\n"
          ".br\n\\fBtenon \\-\\-help\\fR | \\fB\\-\\-version\\fR\n",
          out);
    put_between(out, ".SH DESCRIPTION\n",
                "Tenon runs large language models, from GGUF files or Hugging Face folders.\n"
                "Each kind of processor has a plugin, which is installed separately and found at run time.\n"
                "Flags that llama.cpp has keep its spelling and meaning.\n"
                "Results go to standard output, and all else to standard error.",
                "\n.SH COMMANDS\n");
    for (const subcommand *command = subcommands; command->name; command++) {
        fprintf(out, ".TP\n.BR tenon\\-%s (1)\n", command->name);
        put_between(out, "", command->summary, ".\n");
    }
    put_between(out, ".SH ENVIRONMENT\n",
                "The flags for devices, plugins and placement have variables, which each command's page names.\n"
                "A flag wins over its variable.",
                "\n");
    put_items(out, variables);
    put_between(out, ".SH FILES\n",
                "Plugins are called `libtenon-FAMILY[-VARIANT].so`, and lie in `tenon/` beside Tenon's libraries.\n"
                "The full manual is in `share/doc/tenon/` under the prefix.",
                "\n.SH EXIT STATUS\n");
    put_items(out, exit_statuses);
    put_between(out, ".SH EXAMPLES\n.nf\n",
                "tenon run -hf HuggingFaceTB/SmolLM2-135M-Instruct\n"
                "tenon run -m model.gguf -p 'Why is the sky blue?' --temp 0\n"
                "tenon serve -m model.gguf --port 8080\n"
                "tenon devices",
                "\n.fi\n");
}

static void put_option(FILE *out, const option *entry) {
    put_between(out, ".TP\n\\fB", entry->names, "\\fR");
    if (entry->value_name)
        put_between(out, " \\fI", entry->value_name, "\\fR");
    put_between(out, "\n", entry->help, "\n");
    if (entry->fallback)
        put_between(out, "[", entry->fallback, "]\n");
    variable source = usual_variable(entry);
    if (*source.name)
        put_between(out, "(\\fB", source.name, "\\fR)\n");
}

static void put_server_variables(FILE *out) {
    put_between(out, ".SH ENVIRONMENT\n", "These variables of llama-server give defaults, after Tenon's own.",
                "\n");
    for (const server_variable *each = server_variables; each->name; each++) {
        put_between(out, ".TP\n\\fB", each->name, "\\fR\n");
        put_between(out, each->opposite ? "0 means \\fB" : "\\fB", each->option, "\\fR\n");
    }
}

void write_command_page(FILE *out, edition release, const subcommand *command) {
    put_title(out, release, command->name);
    fprintf(out, "tenon\\-%s \\- %c", command->name, tolower(*command->summary));
    put_text(out, command->summary + 1);
    fprintf(out, "\n.SH SYNOPSIS\n\\fBtenon %s\\fR ", command->name);
    put_between(out, "", command->usage, *command->usage ? " " : "");
    put_between(out, "[\\fIOPTION\\fR...]\n.SH DESCRIPTION\n", command->summary, ".\n");
    fputs(".SH OPTIONS\nA default is in brackets, and a variable that replaces it in parentheses.\n", out);
    for (const option *entry = option_table; entry->names; entry++)
        if (entry->commands & command->bit)
            put_option(out, entry);
    if (command->bit == SERVE)
        put_server_variables(out);
    fputs(".SH EXIT STATUS\n", out);
    put_items(out, exit_statuses);
    fputs(".SH SEE ALSO\n.BR tenon (1)\n", out);
}
