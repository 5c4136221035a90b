/* From a file to a running plugin. The probe program takes the same steps as the library. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/calls.h"
#include "core/notes.h"

static void log_nothing(void *user, tn_log_level level, const char *line) {
    (void)user, (void)level, (void)line;
}

static const void *no_extension(void *user, const char *name, uint32_t revision) {
    (void)user, (void)name, (void)revision;
    return NULL;
}

tn_host tn__host(tn_log_fn log, void *user) {
    return (tn_host){.size = sizeof(tn_host),
                     .abi_version = TN_ABI_VERSION,
                     .user = user,
                     .log = log ? log : log_nothing,
                     .extension = no_extension};
}

#ifdef __APPLE__
/* Apple's loader checks the format, the architecture and the length itself. */
static tn_status check_image(int file, uint64_t size, tn_error *reason) {
    (void)file, (void)size, (void)reason;
    return TN_OK;
}
#else
#include <link.h>

/* The loader maps a file without looking at its length, and dies of SIGBUS where it is cut short. */
static tn_status check_image(int file, uint64_t size, tn_error *reason) {
    ElfW(Ehdr) header = {0};
    if (read(file, &header, sizeof header) < SELFMAG || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return TN_FAIL(reason, TN_ERROR_FORMAT, "it is not a shared library");
    bool whole = size >= sizeof header;
    static const char anchor = 0;
    Dl_info self;
    const ElfW(Ehdr) *own = dladdr(&anchor, &self) ? self.dli_fbase : &header;
    if (whole && (memcmp(header.e_ident, own->e_ident, EI_VERSION) != 0 || header.e_machine != own->e_machine))
        return TN_FAIL(reason, TN_ERROR_FORMAT, "it is built for another processor architecture");
    if (whole && header.e_type != ET_DYN)
        return TN_FAIL(reason, TN_ERROR_FORMAT, "it is not a shared library");
    for (size_t i = 0; i < header.e_phnum && whole; i++) {
        ElfW(Phdr) part;
        whole = pread(file, &part, sizeof part, (off_t)(header.e_phoff + i * sizeof part)) == sizeof part &&
                part.p_filesz <= size && part.p_offset <= size - part.p_filesz;
    }
    return whole ? TN_OK : TN_FAIL(reason, TN_ERROR_FORMAT, "it is truncated; install it again");
}
#endif

static tn_status check_file(int file, tn_error *reason) {
    struct stat facts;
    if (fstat(file, &facts) != 0 || !S_ISREG(facts.st_mode))
        return TN_FAIL(reason, TN_ERROR_FORMAT, "it is not a regular file");
    return check_image(file, facts.st_size, reason);
}

void tn__candidate_inspect(tn__candidate *candidate) {
    candidate->identity = tn__digest_file(0, candidate->path);
    int file = open(candidate->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        tn_error_set(&candidate->reason, "%s", strerror(errno));
    if (file < 0 || check_file(file, &candidate->reason) != TN_OK)
        candidate->verdict = TN__REJECTED;
    if (file >= 0)
        close(file);
}

static tn_status check_table(const tn_plugin *table, uint32_t size, tn_error *reason) {
    bool newer = table->abi_version > TN_ABI_VERSION;
    if (table->abi_version != TN_ABI_VERSION)
        return TN_FAIL(reason, TN_ERROR_UNSUPPORTED,
                       "its ABI is too %s: it has %u, and this Tenon has %d; update %s", newer ? "new" : "old",
                       table->abi_version, TN_ABI_VERSION, newer ? "Tenon" : "the plugin");
    if (size < offsetof(tn_plugin, wait))
        return TN_FAIL(reason, TN_ERROR_INVALID, "its table is too short: %u bytes, where the ABI needs %zu", size,
                       offsetof(tn_plugin, wait));
#define NEED(field)                                                                                                \
    if (!table->field)                                                                                             \
    return TN_FAIL(reason, TN_ERROR_INVALID, "its table lacks `" #field "`")
    NEED(family);
    NEED(start);
    NEED(stop);
    NEED(describe);
    NEED(open);
    NEED(close);
    NEED(supports);
    NEED(lay_out);
    NEED(compile);
    NEED(destroy_program);
    NEED(pack);
    NEED(destroy_resident);
    NEED(create_buffer);
    NEED(destroy_buffer);
    NEED(bind);
    NEED(destroy_instance);
    NEED(run);
    NEED(upload);
    NEED(download);
#undef NEED
    return TN_OK;
}

/* TN_ERROR_NOT_FOUND if the file is sound and this machine lacks a library. */
static tn_status explain_loader(const char *path, const char *cause, tn_error *reason) {
#ifdef __APPLE__
    const char *lacked = strstr(cause, "Library not loaded: ");
    if (lacked) {
        lacked = strchr(lacked, ':') + 2;
        return TN_FAIL(reason, TN_ERROR_NOT_FOUND, "missing library %.*s", (int)strcspn(lacked, "\n"), lacked);
    }
#endif
    size_t length = strlen(path);
    const char *missing = strstr(cause, ": cannot open shared object file: No such file");
    if (strncmp(cause, path, length) == 0 && strncmp(cause + length, ": ", 2) == 0)
        cause += length + 2;
    else if (missing)
        return TN_FAIL(reason, TN_ERROR_NOT_FOUND, "missing library %.*s", (int)(missing - cause), cause);
    return TN_FAIL(reason, TN_ERROR_FORMAT, "it does not load: %s", cause);
}

static tn_status load(tn__candidate *candidate, tn_error *reason) {
    /* Vendor runtimes leave threads and exit handlers behind, so their code has to stay mapped. */
    candidate->library = dlopen(candidate->path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!candidate->library)
        return explain_loader(candidate->path, dlerror(), reason);
    const tn_plugin *(*entry)(void) = (const tn_plugin *(*)(void))dlsym(candidate->library, "tn_plugin_entry");
    const tn_plugin *table = entry ? entry() : NULL;
    if (!table)
        return TN_FAIL(reason, TN_ERROR_FORMAT,
                       "it is a foreign library: it has no tn_plugin_entry that gives a table");
    candidate->table.size = sizeof candidate->table;
    tn_copy_sized(&candidate->table, table);
    TN_TRY(check_table(&candidate->table, table->size, reason));
    tn__vet_extensions(candidate);
    snprintf(candidate->name, sizeof candidate->name, "%s%s%s", table->family, table->variant ? "-" : "",
             table->variant ? table->variant : "");
    return TN_OK;
}

bool tn__candidate_load(tn__candidate *candidate) {
    tn_status status = load(candidate, &candidate->reason);
    if (status != TN_OK)
        candidate->verdict = status == TN_ERROR_NOT_FOUND ? TN__UNAVAILABLE : TN__REJECTED;
    else if (tn__call_extension(candidate, TN_EXTENSION_WORKER))
        candidate->verdict = TN_FAIL(&candidate->reason, TN__IDLE, "it waits for a launcher such as mpirun");
    return status == TN_OK;
}

static tn_status add_devices(tn__candidate *plugin, tn_registry *registry) {
    if (plugin->device_count == 0 && !tn__call_extension(plugin, TN_EXTENSION_WORKER))
        return TN_FAIL(&plugin->reason, TN_ERROR_NOT_FOUND, "it found no device");
    for (uint32_t i = 0; i < plugin->device_count; i++) {
        tn_device device = {.registry = registry, .plugin = plugin, .index = i};
        TN_TRY(tn__call_describe(plugin, i, &device.info, &plugin->reason));
        const tn_device *earlier = registry->devices.items;
        for (uint32_t j = registry->devices.count - i; j < registry->devices.count; j++)
            if (strcasecmp(earlier[j].info.name, device.info.name) == 0)
                return TN_FAIL(&plugin->reason, TN_ERROR_INVALID, "it calls two devices %s", device.info.name);
        if (registry->devices.count == TN_MAX_DEVICES)
            return TN_FAIL(&plugin->reason, TN_ERROR_UNSUPPORTED, "there would be over %d devices", TN_MAX_DEVICES);
        if (!TN__PUSH(&registry->devices, &device))
            return TN_FAIL_MEMORY(&plugin->reason);
    }
    return TN_OK;
}

bool tn__candidate_start(tn__candidate *candidate, tn_registry *registry, const tn_host *host) {
    uint32_t earlier_devices = registry->devices.count;
    tn_status status = tn__call_start(candidate, host, &candidate->reason);
    if (status == TN_OK && (status = add_devices(candidate, registry)) != TN_OK) {
        registry->devices.count = earlier_devices;
        tn__call_stop(candidate);
    }
    bool absent = status == TN_ERROR_NOT_FOUND || (status == TN_ERROR_UNSUPPORTED && tn__is_driverless(candidate));
    candidate->verdict = status == TN_OK ? TN__LOADED : absent ? TN__UNAVAILABLE : TN__FAILED;
    return status == TN_OK;
}

void tn__candidate_unload(tn__candidate *candidate) {
    if (candidate->library)
        dlclose(candidate->library);
    free(candidate->path);
}
