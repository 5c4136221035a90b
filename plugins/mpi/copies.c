/* Whether a worker has the same file as rank 0. One file that both see is known by its inode and times. Two are
 * compared by their SHA-256, which each machine computes once and remembers for as long as those stay the same. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <openssl/evp.h>
#include <sys/stat.h>
#include <unistd.h>

#include "driver.h"

enum { DIGEST_DIGITS = 64, DIGEST_READ_BYTES = 1 << 20, NOTEWORTHY_BYTES = 1 << 30 };
enum { PROGRESS_NS = 250000000 };

static tn__file_facts facts_of(const struct stat *file) {
    return (tn__file_facts){
        (uint64_t)file->st_size,
        file->st_ino,
        {file->st_mtim.tv_sec, file->st_mtim.tv_nsec, file->st_ctim.tv_sec, file->st_ctim.tv_nsec}};
}

/* Its descriptor is -1 if there is no such regular file. NULL if there is no memory. */
static tn__copy *open_copy(const char *path) {
    tn__copy *copy = calloc(1, sizeof *copy + strlen(path) + 1);
    struct stat file;
    if (!copy)
        return NULL;
    memcpy(copy->path, path, strlen(path));
    bool is_regular = stat(path, &file) == 0 && S_ISREG(file.st_mode);
    copy->descriptor = is_regular ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (copy->descriptor >= 0 && fstat(copy->descriptor, &file) == 0)
        copy->facts = facts_of(&file);
    return copy;
}

static void close_copy(tn__copy *copy) {
    if (copy->descriptor >= 0)
        close(copy->descriptor);
    copy->descriptor = -1;
}

static void keep(tn_driver *driver, tn__copy *copy) {
    copy->next = driver->copies;
    driver->copies = copy;
}

void tn__release_copies(tn_driver *driver) {
    for (tn__copy *copy; (copy = driver->copies); free(copy)) {
        driver->copies = copy->next;
        close_copy(copy);
    }
}

tn_status tn__read_copy(const tn__copy *copy, uint64_t offset, uint64_t count, void *to, tn_error *error) {
    for (uint64_t done = 0; done < count;) {
        ssize_t got = pread(copy->descriptor, (uint8_t *)to + done, tn__least(count - done, 1u << 30),
                            (off_t)(offset + done));
        if (got == 0 || (got < 0 && errno != EINTR))
            return TN_FAIL(error, TN_ERROR_IO, "%s: cannot read: %s", copy->path,
                           got ? strerror(errno) : "it became shorter while in use");
        done += got > 0 ? (uint64_t)got : 0;
    }
    return TN_OK;
}

/* A file of any size may be read, but a disk that hangs must not pass for that: the mailbox `asker` of rank 0,
 * unless that is 0, is told of progress. */
static tn_status compute_digest(const tn_driver *driver, const tn__copy *copy, uint32_t asker, tn_error *digits,
                                tn_error *error) {
    uint8_t *bytes = malloc(DIGEST_READ_BYTES);
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    tn_status status = bytes && hash && EVP_DigestInit_ex(hash, EVP_sha256(), NULL) ? TN_OK : TN_FAIL_MEMORY(error);
    uint64_t told_ns = tn__now_ns();
    for (uint64_t done = 0, count; done < copy->facts.bytes && status == TN_OK; done += count) {
        count = tn__least(copy->facts.bytes - done, DIGEST_READ_BYTES);
        if ((status = tn__read_copy(copy, done, count, bytes, error)) != TN_OK)
            break;
        EVP_DigestUpdate(hash, bytes, count);
        if (asker && tn__now_ns() - told_ns >= PROGRESS_NS) {
            told_ns = tn__now_ns();
            status = tn__tell(driver->front_door, asker, tn__words(driver->link, TN__PROGRESS, 0, 0, 0), error);
        }
    }
    if (status == TN_OK && !EVP_DigestFinal_ex(hash, bytes, NULL))
        status = TN_FAIL_MEMORY(error);
    for (size_t i = 0; i < DIGEST_DIGITS / 2 && status == TN_OK; i++)
        snprintf(digits->message + 2 * i, 3, "%02x", bytes[i]);
    EVP_MD_CTX_free(hash);
    free(bytes);
    return status;
}

static tn_status find_digest(const tn_driver *driver, const tn__copy *copy, uint32_t asker, tn_error *digits,
                             tn_error *error) {
    const tn__file_facts *facts = &copy->facts;
    tn_error key, line;
    tn_error_set(&key, "sha256 %" PRIu64 " %" PRIu64 " %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %s",
                 facts->bytes, facts->inode, facts->times[0], facts->times[1], facts->times[2], facts->times[3],
                 copy->path);
    if (driver->job->recall(driver->host->user, key.message, digits) && strlen(digits->message) == DIGEST_DIGITS)
        return TN_OK;
    tn_error_set(&line, "reading all of %s, once, to compare it with the other ranks' copies", copy->path);
    driver->host->log(driver->host->user, facts->bytes < NOTEWORTHY_BYTES ? TN_LOG_DEBUG : TN_LOG_INFO,
                      line.message);
    TN_TRY(compute_digest(driver, copy, asker, digits, error));
    driver->job->remember(driver->host->user, key.message, digits->message);
    return TN_OK;
}

/* In a worker. */

static size_t folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash + 1 - path) : 0;
}

/* Where rank 0's `path` is here, if this rank was given `own` for its `model`: that is the model, is in it, or is a
 * further part beside it. Anything else has the same path everywhere. */
static void translate(const char *path, const char *model, const char *own, char here[PATH_MAX]) {
    size_t length = strlen(model), folder = folder_length(model);
    bool named = own && length, is_within = named && strncmp(path, model, length) == 0;
    if (is_within && (!path[length] || path[length] == '/' || model[length - 1] == '/'))
        snprintf(here, PATH_MAX, "%s%s%s", own, path[length] && path[length] != '/' ? "/" : "", path + length);
    else if (named && folder_length(path) == folder && strncmp(path, model, folder) == 0)
        snprintf(here, PATH_MAX, "%.*s%s", (int)folder_length(own), own, path + folder);
    else
        snprintf(here, PATH_MAX, "%s", path);
}

tn_status tn__answer_look(tn_driver *driver, const tn__message *request, tn__message **answer, tn_error *error) {
    const tn__file_facts *facts = (const tn__file_facts *)request->body;
    const char *path = (const char *)(facts + 1), *end = (const char *)request->body + request->bytes;
    if (request->bytes < sizeof *facts + 2 || end[-1] || path + strlen(path) + 1 == end)
        return TN_FAIL(error, TN_ERROR_FORMAT, "a request is cut short");
    char here[PATH_MAX];
    translate(path, path + strlen(path) + 1, driver->job->model, here);
    tn__copy *copy = open_copy(here);
    if (!copy)
        return TN_FAIL_MEMORY(error);
    keep(driver, copy);
    tn__likeness likeness = copy->descriptor < 0                         ? TN__ABSENT
                            : copy->facts.bytes != facts->bytes          ? TN__OTHER_SIZE
                            : memcmp(&copy->facts, facts, sizeof *facts) ? TN__SAME_SIZE
                                                                         : TN__SAME_FILE;
    tn__message *made = tn__message_create(driver->link, TN__ANSWER, here, strlen(here));
    return tn__give(answer, tn__with_words(made, likeness, tn__word(copy), 0), error);
}

tn_status tn__answer_digest(tn_driver *driver, const tn__message *request, tn__message **answer, tn_error *error) {
    tn_error digits;
    TN_TRY(find_digest(driver, tn__handle(request->header.words[0]), request->header.from, &digits, error));
    return tn__give(answer, tn__message_create(driver->link, TN__ANSWER, digits.message, DIGEST_DIGITS), error);
}

/* In rank 0. */

/* Both read at once. A copy that cannot be read is no copy. */
static tn_status compare_digests(tn_driver *driver, const tn__copy *own, uint64_t handle, tn__likeness *likeness,
                                 tn_error *error) {
    tn__mailbox box;
    tn__message *answer = NULL;
    tn_error digits;
    tn__mailbox_open(&box, driver->link, own->rank);
    tn_status status = tn__request(&box, TN__FRONT_DOOR, tn__words(driver->link, TN__DIGEST, handle, 0, 0), error);
    if (status == TN_OK)
        status = find_digest(driver, own, 0, &digits, error);
    while (status == TN_OK && (status = tn__receive(&box, TN_FOREVER, &answer, error)) == TN_OK &&
           answer->header.kind == TN__PROGRESS)
        tn__message_destroy(driver->link, answer);
    if (status == TN_OK && tn__verdict(answer, DIGEST_DIGITS, NULL) != TN_OK)
        *likeness = TN__ABSENT;
    else if (status == TN_OK && memcmp(answer->body, digits.message, DIGEST_DIGITS) == 0)
        *likeness = TN__SAME_FILE;
    tn__message_destroy(driver->link, answer);
    tn__mailbox_close(&box);
    return status;
}

static void report(const tn_driver *driver, const tn__copy *own, tn__likeness likeness, const tn__message *answer) {
    const char *name = tn__rank_name(driver->link, own->rank), *path = (const char *)answer->body;
    int length = (int)answer->bytes;
    tn_error line;
    if (likeness == TN__SAME_FILE)
        tn_error_set(&line, "%s reads its weights from its own %.*s", name, length, path);
    else if (likeness == TN__ABSENT)
        tn_error_set(&line, "%s cannot read %.*s, so its weights are sent to it", name, length, path);
    else
        tn_error_set(
            &line,
            "%s has a different model file: its %.*s differs in %s from rank 0's %s; that is not used, and "
            "its weights are sent to it",
            name, length, path, likeness == TN__OTHER_SIZE ? "size" : "content", own->path);
    driver->host->log(driver->host->user,
                      likeness == TN__SAME_FILE ? TN_LOG_DEBUG
                      : likeness == TN__ABSENT  ? TN_LOG_INFO
                                                : TN_LOG_WARNING,
                      line.message);
}

static tn_status ask_about(tn_driver *driver, tn__copy *own, tn_error *error) {
    const char *model = driver->job->model ? driver->job->model : "";
    uint64_t bytes = sizeof own->facts + strlen(own->path) + strlen(model) + 2;
    tn__message *request = tn__message_create(driver->link, TN__LOOK, NULL, bytes), *answer;
    if (request)
        stpcpy(stpcpy(mempcpy(request->body, &own->facts, sizeof own->facts), own->path) + 1, model);
    TN_TRY(tn__ask(driver->link, own->rank, TN__FRONT_DOOR, request, 0, &answer, error));
    tn__likeness likeness = (tn__likeness)answer->header.words[0];
    uint64_t handle = answer->header.words[1];
    tn_status status = likeness == TN__SAME_SIZE ? compare_digests(driver, own, handle, &likeness, error) : TN_OK;
    if (status == TN_OK)
        report(driver, own, likeness, answer);
    own->handle = likeness == TN__SAME_FILE ? handle : 0;
    tn__message_destroy(driver->link, answer);
    return status;
}

static tn_status find_copy(tn_driver *driver, uint32_t rank, const char *path, uint64_t *handle, tn_error *error) {
    tn__copy *own = open_copy(path), *known = driver->copies;
    if (!own)
        return TN_FAIL_MEMORY(error);
    own->rank = rank;
    while (known && (known->rank != rank || strcmp(known->path, path) != 0 ||
                     memcmp(&known->facts, &own->facts, sizeof own->facts) != 0))
        known = known->next;
    tn_status status = known || own->descriptor < 0 ? TN_OK : ask_about(driver, own, error);
    close_copy(own);
    *handle = (known ? known : own)->handle;
    if (known || status != TN_OK)
        free(own);
    else
        keep(driver, own);
    return status;
}

tn_status tn__find_copy(tn_driver *driver, uint32_t rank, const char *path, uint64_t *handle, tn_error *error) {
    pthread_mutex_lock(&driver->copies_lock);
    tn_status status = find_copy(driver, rank, path, handle, error);
    pthread_mutex_unlock(&driver->copies_lock);
    return status;
}
