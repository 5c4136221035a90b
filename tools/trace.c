/* --trace: a timeline in the Trace Event format, which Perfetto opens, with a track for each device. It is written
 * under another name, and renamed once it is whole. */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "job.h"

struct trace {
    FILE *stream;
    char *partial_path;
    uint64_t origin; /* nanoseconds */
    const tn_device *tracks[TN_MAX_DEVICES];
    uint32_t track_count;
};

static _Atomic(const char *) abandoned_path;

void drop_partial_trace(void) {
    const char *path = abandoned_path;
    if (path)
        unlink(path);
}

static void abandon(int number) {
    drop_partial_trace();
    signal(number, SIG_DFL);
    raise(number);
}

tn_status open_trace(job *self, tn_error *error) {
    const char *path = self->options.trace;
    struct stat existing;
    if (!path || self->trace)
        return TN_OK;
    if (stat(path, &existing) == 0 && !S_ISREG(existing.st_mode))
        return TN_FAIL(error, TN_ERROR_IO, "%s: it is not a regular file, so the trace cannot replace it", path);
    struct trace *made = calloc(1, sizeof *made);
    if (!made || asprintf(&made->partial_path, "%s.%ld.partial", path, (long)getpid()) < 0) {
        free(made);
        return TN_FAIL_MEMORY(error);
    }
    if (!(made->stream = fopen(made->partial_path, "wxe"))) {
        tn_status status = TN_FAIL(error, TN_ERROR_IO, "%s: cannot write the trace: %s", path, strerror(errno));
        free(made->partial_path);
        free(made);
        return status;
    }
    made->origin = (uint64_t)(seconds_now() * 1e9);
    fputs("{\"traceEvents\":[\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":1,\"args\":{\"name\":\"tenon\"}}",
          made->stream);
    abandoned_path = made->partial_path;
    const int endings[] = {SIGINT, SIGTERM, SIGPIPE};
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++)
        if (signal(endings[i], abandon) == SIG_IGN)
            signal(endings[i], SIG_IGN);
    self->trace = made;
    return TN_OK;
}

static void write_text(FILE *stream, const char *text) {
    json_t *json = json_text(text);
    if (json_dumpf(json, stream, JSON_ENCODE_ANY) != 0)
        fputs("\"\"", stream);
    json_decref(json);
}

static uint32_t track_of(struct trace *self, const tn_device *device) {
    uint32_t track = 0;
    while (track < self->track_count && self->tracks[track] != device)
        track++;
    if (track == self->track_count) {
        self->tracks[self->track_count++] = device;
        fprintf(self->stream,
                ",\n{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":1,\"tid\":%u,\"args\":{\"name\":", track + 1);
        write_text(self->stream, tn_device_name(device));
        fputs("}}", self->stream);
    }
    return track + 1;
}

void write_trace_event(void *user, const tn_trace_event *event) {
    struct trace *self = user;
    uint32_t track = track_of(self, event->device);
    fprintf(self->stream,
            ",\n{\"ph\":\"X\",\"name\":\"%s\",\"pid\":1,\"tid\":%u,\"ts\":%.3f,\"dur\":%.3f,\"args\":{\"graph\":%u,"
            "\"bytes\":%" PRIu64 ",\"from\":",
            event->action, track, (double)(int64_t)(event->begin - self->origin) / 1e3,
            (double)(event->end - event->begin) / 1e3, event->graph, event->bytes);
    write_text(self->stream, event->first);
    fputs("}}", self->stream);
}

tn_status close_trace(job *self, tn_error *error) {
    struct trace *trace = self->trace;
    if (!trace)
        return TN_OK;
    fputs("\n]}\n", trace->stream);
    bool failed = ferror(trace->stream);
    failed |= fclose(trace->stream) != 0;
    /* A command that failed before any work leaves an earlier trace alone. */
    bool kept = !failed && trace->track_count && !(failed = rename(trace->partial_path, self->options.trace) != 0);
    tn_status status =
        failed ? TN_FAIL(error, TN_ERROR_IO, "%s: cannot write the trace: %s", self->options.trace, strerror(errno))
               : TN_OK;
    if (!kept)
        unlink(trace->partial_path);
    abandoned_path = NULL;
    free(trace->partial_path);
    free(trace);
    self->trace = NULL;
    return status;
}
