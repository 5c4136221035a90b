#include "jinja/run.h"

#include <locale.h>
#include <stddef.h>
#include <stdlib.h>

#include "formats/text.h"

#ifdef TN__FUZZING /* each piece is a block of its own, so that a sanitizer sees where it ends */
enum { BLOCK_BYTES = 8 };
#else
enum { BLOCK_BYTES = 32 << 10 };
#endif

struct j_block {
    j_block *next;
    max_align_t bytes[];
};

static bool finishes(j_run *run, void (*work)(j_run *run, void *user), void *user) {
    if (setjmp(run->escape))
        return false;
    work(run, user);
    return true;
}

tn_status tn__j_guard(j_run *run, void (*work)(j_run *run, void *user), void *user) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return TN_FAIL_MEMORY(run->error);
    locale_t before = uselocale(plain);
    bool finished = finishes(run, work, user);
    uselocale(before);
    freelocale(plain);
    return finished ? TN_OK : run->status;
}

void tn__j_free_blocks(j_block *blocks) {
    while (blocks) {
        j_block *next = blocks->next;
        free(blocks);
        blocks = next;
    }
}

void tn__j_fail(j_run *run, const char *format, ...) {
    char cause[800];
    va_list arguments;
    va_start(arguments, format);
    /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it is started on the line above */
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    tn__make_printable(cause);
    if (run->line)
        tn_error_set(run->error, "line %u: %s", run->line, cause);
    else
        tn_error_set(run->error, "%s", cause);
    longjmp(run->escape, 1);
}

void tn__j_fail_memory(j_run *run) {
    run->status = TN_FAIL_MEMORY(run->error);
    longjmp(run->escape, 1);
}

static char *add_block(j_run *run, size_t bytes) {
    j_block *block = calloc(1, sizeof *block + bytes);
    if (!block)
        tn__j_fail_memory(run);
    block->next = run->blocks;
    run->blocks = block;
    run->total_bytes += bytes;
    return (char *)block->bytes;
}

void *tn__j_allocate(j_run *run, size_t count, size_t size) {
    if (count > J_MOST_MEMORY || run->total_bytes + count * size > J_MOST_MEMORY)
        J_FAIL_LIMIT(run, "the template is past the limit of %d MiB of memory", J_MOST_MEMORY >> 20);
    size_t bytes = (count * size + 8) & ~(size_t)7;
    if (bytes > BLOCK_BYTES / 8)
        return add_block(run, bytes);
    if (bytes > run->unused_bytes) {
        run->unused = add_block(run, BLOCK_BYTES);
        run->unused_bytes = BLOCK_BYTES;
    }
    run->unused_bytes -= bytes;
    return run->unused + run->unused_bytes;
}

void *tn__j_grow(j_run *run, void *items, size_t count, size_t *capacity, size_t size) {
    if (count < *capacity)
        return items;
    *capacity = count ? 2 * count : 2;
    void *grown = tn__j_allocate(run, *capacity, size);
    return count ? memcpy(grown, items, count * size) : grown;
}
