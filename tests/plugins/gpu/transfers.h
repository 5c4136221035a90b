/* The copies that a double has accepted. Each is made as late as the vendors allow, when it is waited for, so a
 * driver that reads a result or reuses a source too soon is found out. */
#ifndef TENON_TESTS_TRANSFERS_H
#define TENON_TESTS_TRANSFERS_H

#include <stdbool.h>
#include <stddef.h>

/* With no `from`, it writes zeros. */
void accept_transfer(const void *queue, void *to, const void *from, size_t size);
/* Likewise, and it breaks a rule to change `from` before the copy is made. */
void accept_upload(const void *queue, void *to, const void *from, size_t size);

/* Whether a copy that has not been made reads from or writes to the range. */
bool is_in_transfer(const char *start, size_t size);
/* How many have ever been accepted. */
long transfer_count(void);
/* Makes the queue's copies that are among the first `count`. NULL is every queue. */
void finish_transfers(const void *queue, long count);

#endif
