/* The completions for bash, zsh and fish. The name of an option's value says what completes it. */
#include "manual.h"

typedef enum value_kind { NO_VALUE, ANY_TEXT, A_PATH, A_FOLDER, A_CHOICE } value_kind;

/* A value that may be left out counts as none, so that the next option completes. */
static value_kind value_of(const option *entry) {
    const char *name = entry->value_name;
    if (!name || *name == '[')
        return NO_VALUE;
    if (strcmp(name, "FILE") == 0 || strncmp(name, "PATH", 4) == 0)
        return A_PATH;
    if (strcmp(name, "FOLDER") == 0)
        return A_FOLDER;
    return strchr(name, '|') ? A_CHOICE : ANY_TEXT;
}

static int name_length(const char *name) {
    return (int)strcspn(name, ",");
}

static const char *next_name(const char *name) {
    name += name_length(name);
    return name + strspn(name, ", ");
}

static void put_names(FILE *out, const option *entry, const char *separator) {
    for (const char *name = entry->names; *name; name = next_name(name))
        fprintf(out, "%s%.*s", name == entry->names ? "" : separator, name_length(name), name);
}

static void put_choices(FILE *out, const option *entry) {
    for (const char *at = entry->value_name; *at; at++)
        fputc(*at == '|' ? ' ' : *at, out);
}

/* For use inside single quotes, which all three shells can leave and enter again. */
static void put_quoted(FILE *out, const char *text, const char *escaped) {
    for (; *text; text++) {
        if (*text == '\'')
            fputs("'\\''", out);
        else
            fprintf(out, "%s%c", strchr(escaped, *text) ? "\\" : "", *text);
    }
}

static void put_bash_command(FILE *out, const subcommand *command) {
    static const char *const actions[] = {[ANY_TEXT] = "",
                                          [A_PATH] = "compopt -o default",
                                          [A_FOLDER] = "compopt -o dirnames",
                                          [A_CHOICE] = "words='"};
    fprintf(out, "    %s)\n        case $previous in\n", command->name);
    for (const option *entry = option_table; entry->names; entry++) {
        if (!(entry->commands & command->bit) || value_of(entry) == NO_VALUE)
            continue;
        fputs("        ", out);
        put_names(out, entry, " | ");
        fprintf(out, ") %s", actions[value_of(entry)]);
        if (value_of(entry) == A_CHOICE) {
            put_choices(out, entry);
            fputc('\'', out);
        }
        fputs(" ;;\n", out);
    }
    fputs("        *)\n", out);
    if (command->bit & WITH_PATH_OPERANDS)
        fputs("            [[ $word == -* ]] || { compopt -o default; return; }\n", out);
    fputs("            words='", out);
    for (const option *entry = option_table; entry->names; entry++) {
        if (entry->commands & command->bit) {
            fputs("\n                ", out);
            put_names(out, entry, " ");
        }
    }
    fputs("'\n            ;;\n        esac\n        ;;\n", out);
}

void write_bash_completion(FILE *out) {
    fputs("# Completion of tenon for bash 4 and later, written by its build.\n"
          "_tenon() {\n"
          "    local word=$2 previous=$3 command=${COMP_WORDS[1]} words=\n"
          "    ((COMP_CWORD > 1)) || command=\n"
          "    # Bash makes three words of --flag=value.\n"
          "    [[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}\n"
          "    COMPREPLY=()\n"
          "    case $command in\n"
          "    '') words='--help --version",
          out);
    for (const subcommand *command = subcommands; command->name; command++)
        fprintf(out, " %s", command->name);
    fputs("' ;;\n", out);
    for (const subcommand *command = subcommands; command->name; command++)
        put_bash_command(out, command);
    fputs("    esac\n"
          "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")\n"
          "}\n"
          "complete -F _tenon tenon\n",
          out);
}

static void put_zsh_option(FILE *out, const option *entry) {
    static const char *const actions[] = {
        [ANY_TEXT] = " ", [A_PATH] = "_files", [A_FOLDER] = "_files -/", [A_CHOICE] = "("};
    value_kind value = value_of(entry);
    for (const char *name = entry->names; *name; name = next_name(name)) {
        if (entry->kind == TEXTS || entry->kind == INTEGERS) {
            fputs(" \\\n        '*", out);
        } else {
            fputs(" \\\n        '(", out);
            put_names(out, entry, " ");
            fputc(')', out);
        }
        fprintf(out, "%.*s%s[", name_length(name), name, value != NO_VALUE && name[1] == '-' ? "=" : "");
        put_quoted(out, entry->help, "\\[]:");
        fputc(']', out);
        if (value != NO_VALUE) {
            fputc(':', out);
            put_quoted(out, entry->value_name, "\\:");
            fprintf(out, ":%s", actions[value]);
        }
        if (value == A_CHOICE) {
            put_choices(out, entry);
            fputc(')', out);
        }
        fputc('\'', out);
    }
}

void write_zsh_completion(FILE *out) {
    fputs("#compdef tenon\n"
          "# Completion of tenon for zsh, written by its build.\n"
          "if ((CURRENT == 2)); then\n"
          "    local -a choices=(\n"
          "        '--help:List the commands'\n"
          "        '--version:Print the version'\n",
          out);
    for (const subcommand *command = subcommands; command->name; command++) {
        fprintf(out, "        '%s:", command->name);
        put_quoted(out, command->summary, "\\");
        fputs("'\n", out);
    }
    fputs("    )\n    _describe command choices\n    return\nfi\n"
          "shift words\n((CURRENT--))\ncase $words[1] in\n",
          out);
    for (const subcommand *command = subcommands; command->name; command++) {
        fprintf(out, "%s)\n    _arguments%s", command->name,
                command->bit & WITH_PATH_OPERANDS ? " '*:path:_files'" : "");
        for (const option *entry = option_table; entry->names; entry++)
            if (entry->commands & command->bit)
                put_zsh_option(out, entry);
        fputs("\n    ;;\n", out);
    }
    fputs("esac\n", out);
}

static void begin_fish_rule(FILE *out, unsigned commands) {
    fputs("complete -c tenon -n '__tenon_in", out);
    for (const subcommand *command = subcommands; command->name; command++)
        if (commands & command->bit)
            fprintf(out, " %s", command->name);
    fputc('\'', out);
}

static void end_fish_rule(FILE *out, const char *description) {
    fputs(" -d '", out);
    put_quoted(out, description, "\\");
    fputs("'\n", out);
}

static void put_fish_option(FILE *out, const option *entry) {
    static const char *const actions[] = {[NO_VALUE] = "",
                                          [ANY_TEXT] = " -x",
                                          [A_PATH] = " -r -F",
                                          [A_FOLDER] = " -x -a '(__fish_complete_directories)'",
                                          [A_CHOICE] = " -x -a '"};
    begin_fish_rule(out, entry->commands);
    /* -o even for one letter: with -s, fish would offer to join letters, which the parser does not take. */
    for (const char *name = entry->names; *name; name = next_name(name)) {
        int dashes = name[1] == '-' ? 2 : 1;
        fprintf(out, " -%c %.*s", dashes == 2 ? 'l' : 'o', name_length(name) - dashes, name + dashes);
    }
    fputs(actions[value_of(entry)], out);
    if (value_of(entry) == A_CHOICE) {
        put_choices(out, entry);
        fputc('\'', out);
    }
    end_fish_rule(out, entry->help);
}

void write_fish_completion(FILE *out) {
    fputs("# Completion of tenon for fish, written by its build.\n"
          "function __tenon_in\n"
          "    set -l words (commandline -opc)\n"
          "    contains -- \"$words[2]\" $argv\n"
          "end\n"
          "complete -c tenon -f\n"
          "complete -c tenon -n __fish_use_subcommand -l help -d 'List the commands'\n"
          "complete -c tenon -n __fish_use_subcommand -l version -d 'Print the version'\n",
          out);
    for (const subcommand *command = subcommands; command->name; command++) {
        fprintf(out, "complete -c tenon -n __fish_use_subcommand -a %s", command->name);
        end_fish_rule(out, command->summary);
    }
    for (const option *entry = option_table; entry->names; entry++)
        put_fish_option(out, entry);
    for (const subcommand *command = subcommands; command->name; command++) {
        if (command->bit & WITH_PATH_OPERANDS) {
            begin_fish_rule(out, command->bit);
            fputs(" -a '(__fish_complete_path (commandline -ct))'\n", out);
        }
    }
}
