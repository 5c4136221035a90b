#include "double.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static FILE *log_file;
static object *newest;
static struct {
    char name[64], manner[16];
    int countdown, code;
} fault;

static const char *setting(const char *name) {
    const char *value = getenv(name);
    return value ? value : "";
}

/* The probe's calls are not logged, and it meets the same fault. */
__attribute__((constructor)) static void begin(void) {
    bool is_probe = strcmp(program_invocation_short_name, "tenon-probe") == 0;
    log_file = fopen(is_probe || !*setting("DOUBLE_LOG") ? "/dev/null" : setting("DOUBLE_LOG"), "ae");
    sscanf(setting("DOUBLE_FAULT"), "%63s %d %d %15s", fault.name, &fault.countdown, &fault.code, fault.manner);
}

__attribute__((destructor)) static void end(void) {
    for (const object *each = newest; each; each = each->older)
        require(!each->is_live, each->kind, "is leaked");
    fclose(log_file);
}

int call(const char *name, int device, const char *detail, ...) {
    char text[256];
    va_list arguments;
    va_start(arguments, detail);
    /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it is started on the line above */
    vsnprintf(text, sizeof text, detail, arguments);
    va_end(arguments);
    pthread_mutex_lock(&lock);
    fprintf(log_file, "%s %d %s\n", name, device, text);
    bool strikes = strcmp(name, fault.name) == 0 && --fault.countdown == 0;
    bool stays = *fault.manner && fault.countdown <= 0;
    pthread_mutex_unlock(&lock);
    return strikes || stays ? fault.code : 0;
}

void require(bool holds, const char *name, const char *rule) {
    if (!holds)
        fprintf(log_file, "BROKEN %s: %s\n", name, rule);
}

void *make(const char *kind, int device, size_t size) {
    object *self = calloc(1, sizeof *self);
    if (!self || !(self->bytes = calloc(1, size + 1)))
        abort();
    self->kind = kind, self->device = device, self->size = size, self->is_live = true;
    pthread_mutex_lock(&lock);
    self->older = newest;
    newest = self;
    pthread_mutex_unlock(&lock);
    return self;
}

static object *search(const void *handle, const char *address, size_t size, const char *kind) {
    pthread_mutex_lock(&lock);
    object *each = newest;
    while (each && !(each->is_live && strcmp(each->kind, kind) == 0 &&
                     (each == handle || (address >= each->bytes && address + size <= each->bytes + each->size))))
        each = each->older;
    pthread_mutex_unlock(&lock);
    return each;
}

object *use(const void *handle, const char *kind) {
    static object spare;
    object *found = search(handle, "", 0, kind);
    require(found, kind, "is not live");
    return found ? found : &spare;
}

object *holder(const void *address, size_t size, const char *kind) {
    return search(NULL, address, size, kind);
}

void destroy(const void *handle, const char *kind) {
    object *self = use(handle, kind);
    pthread_mutex_lock(&lock);
    self->is_live = false;
    free(self->bytes);
    self->bytes = NULL;
    pthread_mutex_unlock(&lock);
}

void note_use(object *user, object *used) {
    for (size_t i = 0; i < user->use_count; i++)
        if (user->uses[i] == used)
            return;
    if (user->use_count < sizeof user->uses / sizeof(object *))
        user->uses[user->use_count++] = used;
}

bool uses_are_live(const object *user) {
    for (size_t i = 0; i < user->use_count; i++)
        if (!user->uses[i]->is_live)
            return false;
    return true;
}

const char *device_word(int device) {
    static _Thread_local char word[64];
    const char *rest = setting("DOUBLE_DEVICES");
    for (int i = 0, length = 0; i <= device; i++, rest += length)
        if (sscanf(rest, "%63s%n", word, &length) != 1)
            return "";
    return word;
}

int device_count(void) {
    int count = 0;
    while (*device_word(count))
        count++;
    return count;
}

int version(void) {
    return (int)strtol(setting("DOUBLE_VERSION"), NULL, 10);
}
