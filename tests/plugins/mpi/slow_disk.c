/* Each read of a mebibyte first takes as many seconds as the variable READ_SECONDS says. */
#include <stdlib.h>
#include <unistd.h>

static ssize_t read_slowly(int file, void *to, size_t count, off_t offset) {
    const char *seconds = getenv("READ_SECONDS");
    if (seconds && count == 1 << 20)
        sleep((unsigned)strtoul(seconds, NULL, 10));
    return pread(file, to, count, offset);
}

#define pread read_slowly
/* NOLINTNEXTLINE(bugprone-suspicious-include): it is the same code on another disk */
#include "plugins/mpi/copies.c"
