/* A plugin that computes as the reference does, and misbehaves as the file PLUGIN.script tells it. Each line of
 * that is one of:
 *
 *   family NAME, variant NAME, rank N, abi N, size BYTES_MORE_THAN_USUAL
 *   device NAME CLASS PCI_ADDRESS UUID_BYTE        with - for no address and 0 for no UUID
 *   extension any                                  gives a table, of no use, for every name
 *   load ACT, start ACT, describe ACT              crash, abort, exit, print, hang, breed, snoop, fail or absent
 *
 * Each process that loads it adds its name and id to PLUGIN.log. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <tenon/plugin.h>
#include <unistd.h>

const tn_plugin *reference_entry(void);

static struct {
    tn_plugin table;
    char future[256];
} grown;
static char family[32], variant[32], on_load[32], on_start[32], on_describe[32];
static tn_device_info devices[8];
static uint32_t device_count;

static FILE *open_beside(const char *suffix, const char *mode) {
    Dl_info self;
    char path[PATH_MAX];
    if (!dladdr(&grown, &self))
        return NULL;
    snprintf(path, sizeof path, "%s%s", self.dli_fname, suffix);
    return fopen(path, mode);
}

static void record(const char *what, long number) {
    FILE *log = open_beside(".log", "a");
    if (log) {
        fprintf(log, "%s %ld\n", what, number);
        fclose(log);
    }
}

static bool is(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

static void snoop(void) {
    struct rlimit core = {0};
    getrlimit(RLIMIT_CORE, &core);
    record("core-limit", (long)core.rlim_cur);
    for (int file = STDERR_FILENO + 1; file < 256; file++)
        if (fcntl(file, F_GETFD) >= 0)
            record("descriptor", file);
}

static tn_status act(const char *what, tn_error *error) {
    if (is(what, "crash"))
        raise(SIGSEGV);
    if (is(what, "abort"))
        abort();
    if (is(what, "exit"))
        exit(0);
    if (is(what, "print") || is(what, "absent")) {
        printf("puppet noise\n");
        fprintf(stderr, "puppet noise\n");
    }
    if (is(what, "breed") && fork() == 0)
        record("child", getpid());
    while (is(what, "hang") || is(what, "breed"))
        pause();
    if (is(what, "snoop"))
        snoop();
    if (is(what, "fail") || is(what, "snoop"))
        return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "the driver is too old");
    return is(what, "absent") ? TN_FAIL(error, TN_ERROR_NOT_FOUND, "missing library libpuppet.so.1") : TN_OK;
}

static tn_status start(const tn_host *host, tn_driver **driver, uint32_t *count, tn_error *error) {
    (void)host;
    *driver = NULL;
    *count = device_count;
    return act(on_start, error);
}

static tn_status describe(tn_driver *driver, uint32_t device, tn_device_info *info, tn_error *error) {
    (void)driver;
    tn_copy_sized(info, &devices[device]);
    return act(on_describe, error);
}

static const void *any_extension(const char *name, uint32_t revision) {
    (void)name, (void)revision;
    return grown.future;
}

static void add_device(const char *line) {
    tn_device_info info = {.size = sizeof info,
                           .description = "Puppet",
                           .driver = "1.2.3",
                           .memory_total = 8ULL << 30,
                           .memory_free = 8ULL << 30,
                           .largest_buffer = 8ULL << 30};
    char device_class[8], uuid[8];
    if (sscanf(line, "device %47s %7s %15s %7s", info.name, device_class, info.pci_address, uuid) != 4 ||
        device_count == sizeof devices / sizeof *devices)
        return;
    info.device_class = strtoul(device_class, NULL, 10);
    memset(info.uuid, (int)strtol(uuid, NULL, 16), sizeof info.uuid);
    if (is(info.pci_address, "-"))
        info.pci_address[0] = '\0';
    devices[device_count++] = info;
}

static void obey(const char *line) {
    char word[32];
    sscanf(line, "family %31s", family);
    sscanf(line, "load %31s", on_load);
    sscanf(line, "start %31s", on_start);
    sscanf(line, "describe %31s", on_describe);
    if (sscanf(line, "variant %31s", variant) == 1)
        grown.table.variant = variant;
    if (sscanf(line, "rank %31s", word) == 1)
        grown.table.rank = (int32_t)strtol(word, NULL, 10);
    if (sscanf(line, "abi %31s", word) == 1)
        grown.table.abi_version = strtoul(word, NULL, 10);
    if (sscanf(line, "size %31s", word) == 1)
        grown.table.size += strtol(word, NULL, 10);
    if (is(line, "extension any\n"))
        grown.table.extension = any_extension;
    add_device(line);
}

__attribute__((constructor)) static void read_script(void) {
    record(program_invocation_short_name, getpid());
    grown.table = *reference_entry();
    grown.table.family = family;
    grown.table.start = start;
    grown.table.describe = describe;
    memset(grown.future, 0xff, sizeof grown.future);
    FILE *script = open_beside(".script", "r");
    if (!script)
        return;
    for (char line[256]; fgets(line, sizeof line, script);)
        obey(line);
    fclose(script);
    act(on_load, NULL);
}

const tn_plugin *tn_plugin_entry(void) {
    return &grown.table;
}
