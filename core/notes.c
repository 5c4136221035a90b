/* Each note is a file in notes/, named by its key. It holds a digest of the key and the text, in 16 hexadecimal
 * digits, then a space and the text. */
#include "core/notes.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define MOST_NOTES 1024
#define LONGEST_NOTE 65536
#define DIGITS 16

/* FNV-1a. */
uint64_t tn__digest(uint64_t digest, const void *bytes, size_t count) {
    digest ^= 0xcbf29ce484222325;
    for (size_t i = 0; i < count; i++)
        digest = (digest ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3;
    return digest;
}

uint64_t tn__digest_text(uint64_t digest, const char *text) {
    return tn__digest(digest, text, strlen(text) + 1);
}

uint64_t tn__digest_file(uint64_t digest, const char *path) {
    struct stat file;
    if (stat(path, &file) != 0)
        file = (struct stat){0};
    int64_t facts[] = {file.st_ino,          file.st_size,        file.st_mtim.tv_sec,
                       file.st_mtim.tv_nsec, file.st_ctim.tv_sec, file.st_ctim.tv_nsec};
    return tn__digest(digest, facts, sizeof facts);
}

static bool note_path(uint64_t key, const char *suffix, char path[PATH_MAX]) {
    static const char *const places[][2] = {
        {"TENON_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "/tenon"}, {"HOME", "/.cache/tenon"}};
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        const char *base = secure_getenv(places[i][0]);
        if (base && *base && (i == 0 || *base == '/'))
            return snprintf(path, PATH_MAX, "%s%s/notes/%016" PRIx64 "%s", base, places[i][1], key, suffix) <
                   PATH_MAX;
    }
    return false;
}

char *tn__note_read(uint64_t key) {
    char path[PATH_MAX], *text = NULL, *end;
    int file = note_path(key, "", path) ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (file < 0)
        return NULL;
    ssize_t length = (text = malloc(LONGEST_NOTE + 1)) ? read(file, text, LONGEST_NOTE) : 0;
    close(file);
    if (length > DIGITS) {
        text[length] = '\0';
        if (strtoull(text, &end, 16) == tn__digest_text(key, text + DIGITS + 1) && end == text + DIGITS)
            return memmove(text, end + 1, length - DIGITS);
    }
    free(text);
    return NULL;
}

/* Makes room for one note by removing the oldest. What an interrupted writer left behind counts as a note. */
static void make_room(const char *path) {
    DIR *folder = opendir(path);
    if (!folder)
        return;
    char oldest[NAME_MAX + 1] = "";
    time_t oldest_time = 0;
    int count = 0;
    struct stat file;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (strspn(entry->d_name, "0123456789abcdef") != DIGITS ||
            fstatat(dirfd(folder), entry->d_name, &file, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(file.st_mode))
            continue;
        if (++count > MOST_NOTES) { /* writers that ran at once have overfilled it */
            unlinkat(dirfd(folder), entry->d_name, 0);
        } else if (count == 1 || file.st_mtime < oldest_time) {
            oldest_time = file.st_mtime;
            snprintf(oldest, sizeof oldest, "%s", entry->d_name);
        }
    }
    if (count >= MOST_NOTES)
        unlinkat(dirfd(folder), oldest, 0);
    closedir(folder);
}

void tn__note_write(uint64_t key, const char *note) {
    char path[PATH_MAX], temporary[PATH_MAX];
    if (!note_path(key, "", path) || !note_path(key, ".XXXXXX", temporary))
        return;
    if (!note || strlen(note) + DIGITS >= LONGEST_NOTE) {
        unlink(path);
        return;
    }
    bool is_new = access(path, F_OK) != 0;
    for (char *slash = path; is_new && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdir(path, 0700) != 0 && !strchr(slash + 1, '/'))
            make_room(path);
    }
    int file = mkostemp(temporary, O_CLOEXEC);
    if (file < 0)
        return;
    bool written = dprintf(file, "%016" PRIx64 " %s", tn__digest_text(key, note), note) > 0;
    if (close(file) != 0 || !written || rename(temporary, path) != 0)
        unlink(temporary);
}

bool tn__note_recall(uint64_t key, tn_error *note) {
    char *text = tn__note_read(key);
    if (!text)
        return false;
    tn_error_set(note, "%s", text);
    free(text);
    return true;
}
