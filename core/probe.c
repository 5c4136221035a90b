/* Trying plugins in other processes, and remembering how that went. */
#include "core/probe.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

#include "core/notes.h"
#include "core/plugins.h"

#define DEFAULT_SECONDS 10
#define GRACE_MILLISECONDS 3000 /* the program keeps the limit itself; this is in case it cannot */
#define AT_ONCE 32

typedef struct probe {
    tn__candidate *plugin;
    uint64_t key;
    pid_t process;
    tn__array report; /* of char */
} probe;

typedef struct batch {
    const tn_registry *registry;
    char program[PATH_MAX];
    int64_t limit;    /* milliseconds */
    uint64_t machine; /* a digest */
    uint32_t count;
    probe probes[AT_ONCE];
    struct pollfd pipes[AT_ONCE];
} batch;

static int64_t time_limit(const tn_registry *registry) {
    char *text = secure_getenv("TENON_PROBE_TIMEOUT"), *end = "";
    double seconds = text && *text ? strtod(text, &end) : DEFAULT_SECONDS;
    if (!*end && seconds >= 0.001 && seconds <= 86400)
        return (int64_t)(seconds * 1000);
    tn_registry_log(registry, TN_LOG_WARNING, "TENON_PROBE_TIMEOUT=%s is not from 0.001 to 86400 seconds; using %d",
                    text, DEFAULT_SECONDS);
    return DEFAULT_SECONDS * 1000;
}

/* What changes when a driver is installed. Kernel modules and cards change with a boot. */
static uint64_t digest_machine(void) {
    char boot[64];
#ifdef __APPLE__
    size_t size = sizeof boot;
    ssize_t length = sysctlbyname("kern.bootsessionuuid", boot, &size, NULL, 0) == 0 ? (ssize_t)size : 0;
#else
    int file = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? 0 : read(file, boot, sizeof boot);
    if (file >= 0)
        close(file);
#endif
    uint64_t digest = tn__digest_file(tn__digest(0, boot, length < 0 ? 0 : length), "/etc/ld.so.cache");
    static const char *const driver_lists[] = {"/etc/*/vendors/*", "/etc/*/icd.d/*", "/usr/share/*/icd.d/*",
                                               "/usr/local/share/*/icd.d/*"};
    for (size_t i = 0; i < sizeof driver_lists / sizeof *driver_lists; i++) {
        glob_t found = {0};
        if (glob(driver_lists[i], 0, NULL, &found) == 0)
            for (size_t j = 0; j < found.gl_pathc; j++)
                digest = tn__digest_file(digest, found.gl_pathv[j]);
        globfree(&found);
    }
    return digest;
}

/* The variables that choose drivers and devices, in any order, and the files and folders that they name. */
static uint64_t digest_variables(const char *stem) {
    char own[2][80], name[128], path[PATH_MAX];
    snprintf(own[0], sizeof own[0], "%.*s_*", (int)strcspn(stem, "-"), stem);
    snprintf(own[1], sizeof own[1], "TENON_%.*s*", (int)strcspn(stem, "-"), stem);
    const char *patterns[] = {"*_VISIBLE_DEVICES", "*_DEVICE_*", "*_OVERRIDE*", "VK_*", "OCL_*",
                              "LD_LIBRARY_PATH",   "LD_PRELOAD", "DYLD_*",      own[0], own[1]};
    uint64_t sum = 0;
    for (char **variable = environ; variable && *variable; variable++) {
        snprintf(name, sizeof name, "%.*s", (int)strcspn(*variable, "="), *variable);
        bool matters = false;
        for (size_t i = 0; i < sizeof patterns / sizeof *patterns - (*stem ? 0 : 2); i++)
            matters = matters || fnmatch(patterns[i], name, FNM_CASEFOLD) == 0;
        if (!matters)
            continue;
        uint64_t digest = tn__digest_text(0, *variable);
        for (const char *at = strchr(*variable, '='); at; at = strchr(at + 1, ':')) {
            snprintf(path, sizeof path, "%.*s", (int)strcspn(at + 1, ":"), at + 1);
            digest = *path == '/' ? tn__digest_file(digest, path) : digest;
        }
        sum += digest;
    }
    return sum;
}

static const char *take_line(const char *text, char *line, size_t size) {
    size_t length = strcspn(text, "\n");
    snprintf(line, size, "%.*s", (int)length, text);
    return text + length + (text[length] != '\0');
}

/* Reads a report, from its verdict on. The identity takes in the libraries as they are now. */
static bool read_report(const char *report, tn__candidate *plugin) {
    char line[PATH_MAX];
    report = take_line(report, line, sizeof line);
    if (*line < '0' + TN__LOADED || *line > '0' + TN__HUNG)
        return false;
    plugin->verdict = *line == '0' + TN__LOADED ? TN__UNDECIDED : (tn__verdict)(*line - '0');
    report = take_line(report, plugin->name, sizeof plugin->name);
    report = take_line(report, plugin->reason.message, sizeof plugin->reason.message);
    while (*report) {
        report = take_line(report, line, sizeof line);
        plugin->identity += tn__digest_file(0, line); /* their order varies from run to run */
    }
    return true;
}

/* A note is the identity at the time of the probe, a colon and the report. */
static bool recall(uint64_t key, tn__candidate *plugin) {
    tn__candidate then = *plugin;
    char *note = tn__note_read(key), *colon = note ? strchr(note, ':') : NULL;
    bool current = colon && read_report(colon + 1, &then) && then.identity == strtoull(note, NULL, 16);
    free(note);
    if (current && then.verdict >= TN__REJECTED)
        tn_error_append(&then.reason, "; ", "this is remembered from an earlier try; `tenon devices` tries again");
    if (current)
        *plugin = then;
    return current;
}

/* Any other outcome may change with nothing to show for it, as when a card is plugged in. */
static void remember(uint64_t key, const tn__candidate *plugin, const char *report) {
    char *note = NULL;
    if ((plugin->verdict == TN__UNDECIDED || plugin->verdict == TN__IDLE || plugin->verdict == TN__CRASHED ||
         plugin->verdict == TN__HUNG) &&
        asprintf(&note, "%" PRIx64 ":%s", plugin->identity, report) < 0)
        note = NULL;
    tn__note_write(key, note);
    free(note);
}

/* In a session of its own, which has no terminal and can be killed as one group. Gives 0 or an error number. */
static int spawn(char *const *arguments, int output, pid_t *process) {
    posix_spawn_file_actions_t files;
    posix_spawnattr_t settings;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    int failure = posix_spawn_file_actions_init(&files);
    if (failure)
        return failure;
    if (!(failure = posix_spawnattr_init(&settings))) {
        posix_spawnattr_setflags(&settings, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
        posix_spawnattr_setsigmask(&settings, &none);
        posix_spawnattr_setsigdefault(&settings, &all);
        failure = posix_spawn_file_actions_adddup2(&files, output, TN__PROBE_FD);
        for (int file = 0; file <= STDERR_FILENO && !failure; file++)
            failure = posix_spawn_file_actions_addopen(&files, file, "/dev/null", O_RDWR, 0);
        if (!failure)
            failure = posix_spawn(process, arguments[0], &files, &settings, arguments, environ);
        posix_spawnattr_destroy(&settings);
    }
    posix_spawn_file_actions_destroy(&files);
    return failure;
}

static void go_without(const batch *self, const tn__candidate *plugin, const char *cause) {
    tn_registry_log(
        self->registry, TN_LOG_WARNING,
        "cannot run the probe program %s: %s; loading %s untried, so its crash or hang is not contained",
        self->program, cause, plugin->path);
}

static void begin(batch *self, tn__candidate *plugin, uint64_t key) {
    char limit[24];
    snprintf(limit, sizeof limit, "%" PRId64, self->limit);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        go_without(self, plugin, strerror(errno));
        return;
    }
    probe *next = &self->probes[self->count];
    *next = (probe){.plugin = plugin, .key = key};
    int failure = spawn((char *[]){self->program, plugin->path, limit, NULL}, ends[1], &next->process);
    close(ends[1]);
    if (failure) {
        close(ends[0]);
        go_without(self, plugin, strerror(failure));
        return;
    }
    self->pipes[self->count++] = (struct pollfd){.fd = ends[0], .events = POLLIN};
}

/* False once there is no more to come. */
static bool receive(int file, tn__array *report) {
    char bytes[4096];
    ssize_t count = read(file, bytes, sizeof bytes);
    return count < 0 ? errno == EINTR : count > 0 && tn__array_append(report, bytes, count, 1) && bytes[count - 1];
}

static void conclude(const batch *self, const probe *done, bool late) {
    const char *text = done->report.items;
    size_t length = done->report.count, greeting = strlen(TN__PROBE_GREETING);
    if (!late && (length < greeting || memcmp(text, TN__PROBE_GREETING, greeting) != 0)) {
        go_without(self, done->plugin, "it does not answer as this version's does");
    } else if (length > greeting && !text[length - 1] && read_report(text + greeting, done->plugin)) {
        remember(done->key, done->plugin, text + greeting);
    } else {
        done->plugin->verdict = TN_FAIL(&done->plugin->reason, late ? TN__HUNG : TN__CRASHED,
                                        "its probe %s before it could report", late ? "hung" : "died");
        tn__note_write(done->key, NULL);
    }
}

static void finish(batch *self) {
    int64_t end = tn__milliseconds() + self->limit + GRACE_MILLISECONDS;
    for (uint32_t running = self->count; running;) {
        /* Past the end there is still a look, as this process may have been suspended meanwhile. */
        int64_t left = end - tn__milliseconds();
        int ready = poll(self->pipes, self->count, left > 0 ? (int)left : 0);
        if (ready == 0 || (ready < 0 && left <= 0))
            break;
        for (uint32_t i = 0; i < self->count && ready > 0; i++) {
            if (self->pipes[i].revents && !receive(self->pipes[i].fd, &self->probes[i].report)) {
                close(self->pipes[i].fd);
                self->pipes[i].fd = -1;
                running--;
            }
        }
    }
    for (uint32_t i = 0; i < self->count; i++) {
        probe *done = &self->probes[i];
        bool late = self->pipes[i].fd >= 0;
        if (late) {
            kill(-done->process, SIGKILL);
            close(self->pipes[i].fd);
        }
        while (waitpid(done->process, NULL, 0) < 0 && errno == EINTR)
            continue;
        conclude(self, done, late);
        free(done->report.items);
    }
    self->count = 0;
}

void tn__probe(tn_registry *registry, bool refresh) {
    batch self = {.registry = registry};
    tn__candidate *plugin;
    for (uint32_t i = 0; (plugin = tn__candidate_at(registry, i)); i++) {
        if (plugin->verdict != TN__UNDECIDED || tn__is_driverless(plugin))
            continue;
        if (!self.limit) {
            self.limit = time_limit(registry);
            self.machine = digest_machine();
            tn__own_path("tenon-probe", self.program);
        }
        uint64_t facts[] = {plugin->identity, self.machine, self.limit, digest_variables(plugin->stem)};
        uint64_t key = tn__digest(tn__digest_text(0, TN__PROBE_GREETING), facts, sizeof facts);
        if (refresh || !recall(key, plugin))
            begin(&self, plugin, key);
        if (self.count == AT_ONCE)
            finish(&self);
    }
    finish(&self);
}
