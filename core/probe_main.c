/* The probe program. A child tries the plugin and this process watches it, so the library learns the outcome from
 * a pipe and not from wait(), whose results its host may be ignoring or collecting. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/calls.h"
#include "core/probe.h"

/* Shared with the child, so it holds what the child had learnt when it died. */
static struct findings {
    tn__candidate plugin;
    bool loaded, finished;
    char maps[1 << 20];
} * found;

#ifdef __APPLE__
#include "core/probe_macos.h"
#define OWN_DESCRIPTORS "/dev/fd"
#else
#define OWN_DESCRIPTORS "/proc/self/fd"
#endif

/* Safe in a signal handler. */
static void copy_maps(const char *path) {
    int file = open(path, O_RDONLY);
    if (file < 0)
        return;
    size_t length = 0;
    for (ssize_t count; (count = read(file, found->maps + length, sizeof found->maps - 1 - length)) > 0;)
        length += count;
    found->maps[length] = '\0';
    close(file);
}

static void copy_own_maps(void) {
    copy_maps("/proc/self/maps");
}

static void on_fault(int number) {
    copy_own_maps();
    raise(number);
}

static void try_plugin(void) {
    close(TN__PROBE_FD);
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP};
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigaction(faults[i], &(struct sigaction){.sa_handler = on_fault, .sa_flags = SA_RESETHAND}, NULL);
    atexit(copy_own_maps);
    static tn_registry registry;
    registry.host = tn__host(NULL, NULL);
    found->loaded = tn__candidate_load(&found->plugin);
    if (found->plugin.verdict == TN__IDLE) {
        copy_own_maps();
    } else if (found->loaded && tn__candidate_start(&found->plugin, &registry, &registry.host)) {
        copy_own_maps();
        tn__call_stop(&found->plugin);
    }
    found->finished = true;
    _exit(0);
}

#ifndef __APPLE__
static void *share(size_t bytes) {
    return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

static pid_t start_child(const char *program) {
    (void)program;
    pid_t child = fork();
    if (child == 0)
        try_plugin();
    return child;
}

/* Until a signal comes. False if the library has gone, which the pipe shows as an error. */
static bool rest(int64_t milliseconds) {
    sigset_t none;
    sigemptyset(&none);
    struct timespec pause = {milliseconds / 1000, milliseconds % 1000 * 1000000};
    return ppoll(&(struct pollfd){.fd = TN__PROBE_FD}, 1, &pause, &none) <= 0;
}
#endif

static void wake(int number) {
    (void)number;
}

/* False if the time ran out or the library has gone. */
static bool await(pid_t child, int64_t limit, int *status) {
    sigset_t blocked;
    sigfillset(&blocked);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = wake}, NULL);
    for (int64_t end = tn__milliseconds() + limit; waitpid(child, status, WNOHANG) != child;) {
        int64_t left = end - tn__milliseconds();
        if (left <= 0 || !rest(left))
            return false;
    }
    return true;
}

static tn__verdict judge(const char *program, int64_t limit, tn_error *reason) {
    pid_t child = start_child(program);
    if (child < 0)
        return TN_FAIL(reason, TN__FAILED, "there is no process to probe it in: %s", strerror(errno));
    int status;
    bool ended = await(child, limit, &status);
    const char *stage = found->loaded ? "starting" : "loading";
    if (!ended) {
        char path[64];
        snprintf(path, sizeof path, "/proc/%d/maps", (int)child);
        copy_maps(path);
        return TN_FAIL(reason, TN__HUNG, "it hung while %s: no answer in %g s (TENON_PROBE_TIMEOUT sets the limit)",
                       stage, (double)limit / 1000);
    }
    if (WIFSIGNALED(status))
        return TN_FAIL(reason, TN__CRASHED, "it crashed while %s (signal %d, %s)", stage, WTERMSIG(status),
                       strsignal(WTERMSIG(status)));
    if (!found->finished)
        return TN_FAIL(reason, TN__CRASHED, "it exited while %s (status %d)", stage, WEXITSTATUS(status));
    *reason = found->plugin.reason;
    return found->plugin.verdict;
}

static void report_line(char *text, size_t size) {
    text[size - 1] = '\0';
    for (char *end = text; (end = strchr(end, '\n'));)
        *end = ' ';
    dprintf(TN__PROBE_FD, "%s\n", text);
}

static void report(tn__verdict verdict, tn_error *reason) {
    dprintf(TN__PROBE_FD, "%d\n", verdict);
    report_line(found->plugin.name, sizeof found->plugin.name);
    report_line(reason->message, sizeof reason->message);
    char *rest = NULL;
    for (char *line = strtok_r(found->maps, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        if (strstr(line, " r-xp ") && strchr(line, '/'))
            dprintf(TN__PROBE_FD, "%s\n", strchr(line, '/'));
    dprintf(TN__PROBE_FD, "%c", 0);
}

static void close_inherited(void) {
    DIR *folder = opendir(OWN_DESCRIPTORS);
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        int file = (int)strtol(entry->d_name, NULL, 10);
        if (file > TN__PROBE_FD && file != dirfd(folder))
            close(file);
    }
    closedir(folder);
}

int main(int count, char **arguments) {
#ifdef __APPLE__
    if (count == 2 && become_child(arguments[1]))
        try_plugin();
#endif
    if (count != 3 || getsid(0) != getpid()) {
        fputs("Tenon runs this program to try a plugin; `tenon devices` shows the results.\n", stderr);
        return 2;
    }
    close_inherited();
    /* A limit of 0 would still let a core dump go to a collector's pipe; 1 stops both kinds. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){1, 1});
    found = share(sizeof *found);
    if (found == MAP_FAILED || dprintf(TN__PROBE_FD, TN__PROBE_GREETING) < 0)
        return 1;
    found->plugin.path = arguments[1];
    tn_error reason;
    report(judge(arguments[0], strtoll(arguments[2], NULL, 10), &reason), &reason);
    /* The group is this process's own, and holds whatever the plugin started. */
    return kill(0, SIGKILL);
}
