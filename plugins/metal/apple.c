#include "apple.h"

#include <pthread.h>

apple_runtime apple;

static void register_selectors(void) {
    apple.send = objc_msgSend;
#define REGISTER(name, selector, ...) apple.selectors.name = sel_registerName(selector);
    MESSAGES(REGISTER)
}

void start_runtime(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_selectors);
}

const char *text_of(id string) {
    const char *text = SEND(string, utf8);
    return text ? text : "";
}

/* A compiler's log has many lines, and may begin with more warnings than a message has room for. */
void append_cause(tn_error *error, id cause) {
    const char *text = text_of(SEND(cause, description)), *line = strstr(text, ": error: ");
    if (!line)
        line = text;
    while (line > text && line[-1] != '\n')
        line--;
    for (const char *separator = ": "; error && *(line += strspn(line, " \r\n")); separator = "; ") {
        tn_error part;
        int length = (int)strcspn(line, "\r\n");
        tn_error_set(&part, "%.*s", length, line);
        tn_error_append(error, separator, part.message);
        line += length;
    }
}
