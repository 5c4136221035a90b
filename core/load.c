/* From a file to a checked table of functions. */
#include <dlfcn.h>
#include <errno.h>
#include <sys/stat.h>

#include "core/notes.h"
#include "core/plugins.h"

static tn_status check_table(const tn_plugin *table, tn_error *reason) {
    if (table->abi_version != TN_ABI_VERSION)
        return TN_FAIL(reason, TN_ERROR_UNSUPPORTED, "it is built for plugin ABI %u, and this Tenon has ABI %d",
                       table->abi_version, TN_ABI_VERSION);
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

static tn_status load(tn__candidate *candidate, tn_error *reason) {
    struct stat file;
    if (stat(candidate->path, &file) != 0)
        return TN_FAIL(reason, TN_ERROR_NOT_FOUND, "%s", strerror(errno));
    if (!S_ISREG(file.st_mode))
        return TN_FAIL(reason, TN_ERROR_FORMAT, "it is not a regular file");
    candidate->identity = tn__digest_file(candidate->identity, candidate->path);

    /* Vendor runtimes leave threads and exit handlers behind, so their code has to stay mapped. */
    candidate->library = dlopen(candidate->path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!candidate->library) {
        const char *cause = dlerror();
        size_t length = strlen(candidate->path);
        if (strncmp(cause, candidate->path, length) == 0 && strncmp(cause + length, ": ", 2) == 0)
            cause += length + 2;
        return TN_FAIL(reason, TN_ERROR_FORMAT, "it does not load: %s", cause);
    }
    const tn_plugin *(*entry)(void) = (const tn_plugin *(*)(void))dlsym(candidate->library, "tn_plugin_entry");
    const tn_plugin *table = entry ? entry() : NULL;
    if (!table)
        return TN_FAIL(reason, TN_ERROR_FORMAT,
                       "it is no Tenon plugin: it has no tn_plugin_entry that gives a table");
    candidate->table.size = sizeof candidate->table;
    tn_copy_sized(&candidate->table, table);
    table = &candidate->table;
    TN_TRY(check_table(table, reason));
    snprintf(candidate->name, sizeof candidate->name, "%s%s%s", table->family, table->variant ? "-" : "",
             table->variant ? table->variant : "");
    return TN_OK;
}

void tn__candidate_load(tn__candidate *candidate) {
    if (load(candidate, &candidate->reason) != TN_OK)
        candidate->verdict = TN__REJECTED;
}

void tn__candidate_unload(tn__candidate *candidate) {
    if (candidate->library)
        dlclose(candidate->library);
    free(candidate->path);
}
