#include "hub/download.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#include "hub/cache.h"

enum { READ_CHUNK = 32 * 1024, REPORT_INTERVAL = 256 * READ_CHUNK, LOCK_POLL_MS = 50 };

typedef struct download {
    tn__hub_client *client;
    const char *commit;
    const tn__hub_file *file;
    char blob_path[PATH_MAX];
    char part_path[PATH_MAX];
    int lock; /* -1 if the file system has no locks: then the part is private and cannot be resumed */
    int part;
    uint64_t stored; /* the part's length, all of it in the digest */
    EVP_MD_CTX *digest;
} download;

static tn_status report(const download *job, uint64_t done, tn_error *error) {
    uint64_t size = (uint64_t)job->file->size;
    return tn__hub_progress(job->client->request, job->file->path, done < size ? done : size, size, error);
}

/* Shows the progress of whoever holds the lock, which also lets the caller cancel. */
static tn_status wait_a_moment(const download *job, tn_error *error) {
    nanosleep(&(struct timespec){.tv_nsec = LOCK_POLL_MS * 1000000L}, NULL);
    struct stat facts;
    return report(job, stat(job->part_path, &facts) == 0 ? (uint64_t)facts.st_size : 0, error);
}

static tn_status take_lock(download *job, tn_error *error) {
    const tn__hub_request *request = job->client->request;
    char path[PATH_MAX];
    TN_TRY(tn__hub_format(path, error, "%s/%s.lock", request->lock_folder, job->file->hash));
    TN_TRY(tn__hub_cache_make_parents(path, error));
    for (bool announced = false;; announced = true) {
        job->lock = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0664);
        if (job->lock < 0)
            return tn__hub_cache_fail(path, errno, error);
        struct stat facts = {0};
        int code = flock(job->lock, LOCK_EX | LOCK_NB) == 0 && fstat(job->lock, &facts) == 0 ? 0 : errno;
        /* Some clients remove the file on release, and a lock on a removed file excludes nobody. */
        if (!code && facts.st_nlink > 0)
            return TN_OK;
        close(job->lock);
        job->lock = -1;
        if (code && code != EWOULDBLOCK && code != EINTR)
            return tn__hub_cache_private_path(request, job->part_path, error);
        if (!announced)
            tn__hub_log(request, TN_LOG_INFO, "%s: waiting for another download of it", job->file->path);
        TN_TRY(wait_a_moment(job, error));
    }
}

static tn_status fail_digest(tn_error *error) {
    return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "OpenSSL cannot compute the checksum; check its configuration");
}

/* Git hashes a header with the size before a plain file's bytes. */
static tn_status start_digest(download *job, tn_error *error) {
    bool is_plain = strlen(job->file->hash) == TN__HUB_SHA1_DIGITS;
    char header[32];
    size_t length = (size_t)snprintf(header, sizeof header, "blob %lld", (long long)job->file->size) + 1;
    job->stored = 0;
    if (!EVP_DigestInit_ex(job->digest, is_plain ? EVP_sha1() : EVP_sha256(), NULL) ||
        (is_plain && !EVP_DigestUpdate(job->digest, header, length)))
        return fail_digest(error);
    return TN_OK;
}

static tn_status add_to_digest(download *job, const char *bytes, size_t count, tn_error *error) {
    job->stored += count;
    return EVP_DigestUpdate(job->digest, bytes, count) ? TN_OK : fail_digest(error);
}

static tn_status start_afresh(download *job, tn_error *error) {
    if (ftruncate(job->part, 0) != 0)
        return tn__hub_cache_fail(job->part_path, errno, error);
    return start_digest(job, error);
}

/* Takes in what an earlier download left, or starts afresh if that is unreadable or too long. */
static tn_status open_part(download *job, tn_error *error) {
    TN_TRY(tn__hub_cache_make_parents(job->part_path, error));
    job->part = open(job->part_path, O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0666);
    struct stat facts;
    if (job->part < 0 || fstat(job->part, &facts) != 0)
        return tn__hub_cache_fail(job->part_path, errno, error);
    if (facts.st_size > job->file->size)
        return start_afresh(job, error);
    TN_TRY(start_digest(job, error));
    while (job->stored < (uint64_t)facts.st_size) {
        if (job->stored % REPORT_INTERVAL == 0)
            TN_TRY(report(job, (uint64_t)facts.st_size, error));
        char chunk[READ_CHUNK];
        ssize_t count = pread(job->part, chunk, sizeof chunk, (off_t)job->stored);
        if (count <= 0)
            return start_afresh(job, error);
        TN_TRY(add_to_digest(job, chunk, (size_t)count, error));
    }
    return TN_OK;
}

static tn_status check_room(const download *job, tn_error *error) {
    struct statvfs disk;
    if (fstatvfs(job->part, &disk) != 0 || disk.f_blocks == 0) /* some network file systems report nothing */
        return TN_OK;
    double free_bytes = (double)(geteuid() == 0 ? disk.f_bfree : disk.f_bavail) * (double)disk.f_frsize;
    double needed_bytes = (double)((uint64_t)job->file->size - job->stored);
    if (needed_bytes <= free_bytes)
        return TN_OK;
    return TN_FAIL(
        error, TN_ERROR_IO,
        "needs %.0f MB, but the disk of %s has %.0f MB free; free some space, or set HF_HOME to another disk",
        needed_bytes / 1e6, job->client->request->folder, free_bytes / 1e6);
}

static tn_status fail_size(const download *job, tn_error *error) {
    return TN_FAIL(
        error, TN_ERROR_FORMAT,
        "the download does not have the listed size of %lld bytes, and was removed; try again, or check the "
        "proxy and HF_ENDPOINT",
        (long long)job->file->size);
}

static tn_status on_bytes(tn__hub_transfer *transfer, const char *bytes, size_t count, tn_error *error) {
    download *job = transfer->user;
    if (transfer->position != job->stored)
        TN_TRY(start_afresh(job, error));
    if (count > (uint64_t)job->file->size - job->stored)
        return fail_size(job, error);
    for (size_t done = 0; done < count;) {
        ssize_t written = write(job->part, bytes + done, count - done);
        if (written < 0 && errno != EINTR)
            return tn__hub_cache_fail(job->part_path, errno, error);
        done += written > 0 ? (size_t)written : 0;
    }
    return add_to_digest(job, bytes, count, error);
}

static tn_status on_poll(tn__hub_transfer *transfer, tn_error *error) {
    const download *job = transfer->user;
    /* The end is reported once, when the file is verified. */
    return job->stored < (uint64_t)job->file->size ? report(job, job->stored, error) : TN_OK;
}

static tn_status verify(download *job, tn_error *error) {
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned length = 0;
    if (!EVP_DigestFinal_ex(job->digest, digest, &length))
        return fail_digest(error);
    char hash[2 * EVP_MAX_MD_SIZE + 1] = "";
    for (size_t i = 0; i < length; i++)
        snprintf(hash + 2 * i, 3, "%02x", digest[i]);
    if (strcmp(hash, job->file->hash) == 0)
        return TN_OK;
    return TN_FAIL(error, TN_ERROR_FORMAT,
                   "the download has checksum %s instead of %s, and was removed; try again, or check the proxy and "
                   "HF_ENDPOINT",
                   hash, job->file->hash);
}

/* TN_ERROR_FORMAT means that the part is of no use. */
static tn_status complete_part(download *job, tn_error *error) {
    const tn__hub_request *request = job->client->request;
    char url[PATH_MAX];
    TN_TRY(tn__hub_api_file_url(request, job->commit, job->file->path, url, error));
    TN_TRY(check_room(job, error));
    tn__hub_transfer transfer = {
        .url = url,
        .timeout = request->download_timeout,
        .write = on_bytes,
        .poll = on_poll,
        .user = job,
        .size = (uint64_t)job->file->size,
        .position = job->stored,
    };
    if (transfer.position < transfer.size)
        TN_TRY(tn__hub_fetch(job->client, &transfer, error));
    return job->stored == transfer.size ? verify(job, error) : fail_size(job, error);
}

static tn_status make_blob(download *job, tn_error *error) {
    job->digest = EVP_MD_CTX_new();
    if (!job->digest)
        return TN_FAIL_MEMORY(error);
    TN_TRY(open_part(job, error));
    bool resumed = job->stored > 0;
    tn_status status = complete_part(job, error);
    if (status == TN_ERROR_FORMAT && resumed) {
        tn__hub_log(job->client->request, TN_LOG_WARNING,
                    "%s: resuming did not give the right file; starting again", job->file->path);
        TN_TRY(start_afresh(job, error));
        status = complete_part(job, error);
    }
    TN_TRY(status);
    /* A blob is trusted by its name, so its bytes must reach the disk before the name does. */
    if ((fsync(job->part) != 0 && errno != EINVAL) || rename(job->part_path, job->blob_path) != 0)
        return tn__hub_cache_fail(job->blob_path, errno, error);
    return report(job, job->stored, error);
}

static tn_status place(download *job, tn_error *error) {
    const tn__hub_request *request = job->client->request;
    char path[PATH_MAX];
    TN_TRY(tn__hub_cache_path(request, job->commit, job->file->path, path, error));
    TN_TRY(tn__hub_format(job->blob_path, error, "%s/blobs/%s", request->folder, job->file->hash));
    TN_TRY(tn__hub_format(job->part_path, error, "%s.incomplete", job->blob_path));
    TN_TRY(take_lock(job, error));
    if (tn__hub_cache_is_file(path, job->file->size))
        return TN_OK;
    if (!tn__hub_cache_is_file(job->blob_path, job->file->size))
        TN_TRY(make_blob(job, error));
    return tn__hub_cache_link(request, job->commit, job->file, error);
}

tn_status tn__hub_download(tn__hub_client *client, const char *commit, const tn__hub_file *file, tn_error *error) {
    download job = {.client = client, .commit = commit, .file = file, .lock = -1, .part = -1};
    tn_status status = place(&job, error);
    if (job.part >= 0) {
        struct stat facts;
        bool is_empty = fstat(job.part, &facts) == 0 && facts.st_size == 0;
        if (status != TN_OK && (status == TN_ERROR_FORMAT || is_empty || job.lock < 0))
            unlink(job.part_path);
        close(job.part);
    }
    if (job.lock >= 0)
        close(job.lock);
    EVP_MD_CTX_free(job.digest);
    return status;
}
