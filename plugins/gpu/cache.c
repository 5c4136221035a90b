/* Each entry is a file, named by its slot. It holds the binary, then a digest of the key and the binary, in 8
 * bytes. Drivers may crash on a damaged binary, so none reaches them. */
#include <tenon/gpu/cache.h>

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LARGEST_ENTRY (256 << 20)

/* FNV-1a. */
uint64_t tn_gpu_digest(uint64_t digest, const void *bytes, size_t count) {
    digest ^= 0xcbf29ce484222325;
    for (size_t i = 0; i < count; i++)
        digest = (digest ^ ((const unsigned char *)bytes)[i]) * 0x100000001b3;
    return digest;
}

uint64_t tn_gpu_digest_text(uint64_t digest, const char *text) {
    return tn_gpu_digest(digest, text, strlen(text) + 1);
}

static bool entry_path(const char *folder, uint64_t slot, const char *suffix, char path[PATH_MAX]) {
    const char *own = secure_getenv("TENON_CACHE_DIR"), *shared = secure_getenv("XDG_CACHE_HOME");
    const char *base = secure_getenv("HOME"), *below = "/.cache/tenon";
    if (own && *own)
        base = own, below = "";
    else if (shared && *shared == '/')
        base = shared, below = "/tenon";
    else if (!base || *base != '/')
        return false;
    return snprintf(path, PATH_MAX, "%s%s/%s/%016" PRIx64 "%s", base, below, folder, slot, suffix) < PATH_MAX;
}

unsigned char *tn_gpu_cache_read(const char *folder, uint64_t slot, uint64_t key, size_t *size) {
    char path[PATH_MAX];
    int file = entry_path(folder, slot, "", path) ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (file < 0)
        return NULL;
    struct stat facts;
    uint64_t digest = 0;
    bool fits = fstat(file, &facts) == 0 && facts.st_size > (off_t)sizeof digest && facts.st_size <= LARGEST_ENTRY;
    *size = fits ? facts.st_size - sizeof digest : 0;
    unsigned char *bytes = fits ? malloc(*size) : NULL;
    if (bytes &&
        (read(file, bytes, *size) != (ssize_t)*size || read(file, &digest, sizeof digest) != sizeof digest ||
         digest != tn_gpu_digest(key, bytes, *size))) {
        free(bytes);
        bytes = NULL;
    }
    close(file);
    return bytes;
}

void tn_gpu_cache_write(const char *folder, uint64_t slot, uint64_t key, const unsigned char *bytes, size_t size) {
    char path[PATH_MAX], draft[PATH_MAX];
    if (!entry_path(folder, slot, "", path) || !entry_path(folder, slot, ".XXXXXX", draft))
        return;
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    int file = mkostemp(draft, O_CLOEXEC);
    if (file < 0)
        return;
    uint64_t digest = tn_gpu_digest(key, bytes, size);
    bool whole = write(file, bytes, size) == (ssize_t)size && write(file, &digest, sizeof digest) == sizeof digest;
    if (close(file) != 0 || !whole || rename(draft, path) != 0)
        unlink(draft);
}
