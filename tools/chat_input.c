#include "chat_input.h"

#include <errno.h>
#include <langinfo.h>
#include <locale.h>
#include <stdlib.h>
#include <unistd.h>

#include "reply.h"

enum { HISTORY_LINES = 1000 };

static void note_interrupt(int signal_number) {
    (void)signal_number;
    reply_is_interrupted = 1;
}

static void handle_interrupts(void (*handler)(int), int flags) {
    reply_is_interrupted = 0;
    sigaction(SIGINT, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
}

void catch_interrupts(bool on) {
    handle_interrupts(on ? note_interrupt : SIG_DFL, SA_RESTART);
}

static const char *show_prompt(EditLine *editor) {
    void *self;
    el_get(editor, EL_CLIENTDATA, &self);
    return ((const chat_input *)self)->continues ? "  " : "> ";
}

tn_status open_chat_input(chat_input *self, tn_error *error) {
    *self = (chat_input){0};
    /* With standard output in a file, the typing is still shown. */
    FILE *screen = isatty(STDOUT_FILENO) ? stdout : stderr;
    if (!isatty(STDIN_FILENO) || !isatty(fileno(screen)))
        return TN_OK;
    /* libedit drops what its locale cannot decode, and the model reads UTF-8 whatever the locale is. */
    if (!setlocale(LC_CTYPE, "") || strcmp(nl_langinfo(CODESET), "UTF-8") != 0)
        setlocale(LC_CTYPE, "C.UTF-8");
    self->editor = el_init("tenon", stdin, screen, stderr);
    self->history = history_init();
    if (!self->editor || !self->history)
        return TN_FAIL_MEMORY(error);
    HistEvent event;
    history(self->history, &event, H_SETSIZE, HISTORY_LINES);
    history(self->history, &event, H_SETUNIQUE, 1);
    el_set(self->editor, EL_CLIENTDATA, self);
    el_set(self->editor, EL_PROMPT, show_prompt);
    el_set(self->editor, EL_EDITOR, "emacs");
    el_set(self->editor, EL_HIST, history, self->history);
    el_set(self->editor, EL_SIGNAL, 1);
    el_set(self->editor, EL_BIND, "^R", "em-inc-search-prev", NULL);
    el_set(self->editor, EL_BIND, "^W", "ed-delete-prev-word", NULL);
    el_set(self->editor, EL_BIND, "\033[3~", "ed-delete-next-char", NULL);
    el_source(self->editor, NULL);
    return TN_OK;
}

void close_chat_input(chat_input *self) {
    if (self->editor)
        el_end(self->editor);
    if (self->history)
        history_end(self->history);
    free(self->line);
    free(self->message);
}

/* Ctrl-C drops what has been typed of the message. */
static const char *edit_line(chat_input *self) {
    for (;;) {
        int count;
        FILE *screen;
        handle_interrupts(note_interrupt, 0);
        el_resize(self->editor);
        const char *line = el_gets(self->editor, &count);
        bool again = !line && (reply_is_interrupted || (count < 0 && errno == EINTR));
        if (line) {
            HistEvent event;
            char *entry = strndup(line, strcspn(line, "\n"));
            if (entry && *entry)
                history(self->history, &event, H_ENTER, entry);
            free(entry);
            return line;
        }
        el_get(self->editor, EL_GETFP, 1, &screen);
        fputs(again ? "\n(Ctrl-D or /exit leaves)\n" : "\n", screen);
        if (!again)
            return NULL;
        self->length = 0;
        self->continues = false;
    }
}

/* Without its line end; NULL at the end of the input. */
static const char *read_line(chat_input *self, size_t *length) {
    const char *line = self->editor ? edit_line(self) : NULL;
    ssize_t count = line           ? (ssize_t)strlen(line)
                    : self->editor ? -1
                                   : getline(&self->line, &self->line_room, stdin);
    if (count < 0)
        return NULL;
    line = line ? line : self->line;
    size_t mark = !self->has_begun && strncmp(line, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    self->has_begun = true;
    line += mark;
    *length = (size_t)count - mark;
    *length -= *length && line[*length - 1] == '\n';
    *length -= *length && line[*length - 1] == '\r';
    return line;
}

tn_status read_message(chat_input *self, tn_error *error) {
    self->length = 0;
    do {
        size_t length = 0;
        const char *line = read_line(self, &length);
        if (!line && ferror(stdin))
            return TN_FAIL(error, TN_ERROR_IO, "standard input: %s", strerror(errno));
        if (!line && !self->continues) {
            free(self->message);
            self->message = NULL;
            return TN_OK;
        }
        char *grown = realloc(self->message, self->length + length + 1);
        if (!grown)
            return TN_FAIL_MEMORY(error);
        self->message = grown;
        memcpy(grown + self->length, line ? line : "", length);
        self->length += length;
        grown[self->length] = '\0';
        if ((self->continues = length && line[length - 1] == '\\'))
            grown[self->length - 1] = '\n';
    } while (self->continues);
    return TN_OK;
}
