/* From the flags to a registry. */
#include "job.h"

tn_status open_registry(job *self, tn_error *error) {
    tn_registry_options registry = {.size = sizeof registry,
                                    .folders = self->options.plugin_folders.items,
                                    .folder_count = self->options.plugin_folders.count,
                                    .files = self->options.plugins.items,
                                    .file_count = self->options.plugins.count,
                                    .log = log_line};
    return tn_registry_create(&registry, &self->registry, error);
}
