/* Between the library and its probe program, which is run as `tenon-probe PLUGIN MILLISECONDS`. The program writes
 * lines to TN__PROBE_FD, then a zero byte:
 *
 *   TN__PROBE_GREETING, before it touches the plugin
 *   the verdict, as one digit; TN__LOADED is success
 *   the plugin's name
 *   the reason
 *   the path of each library that was loaded, one a line */
#ifndef TENON_CORE_PROBE_H
#define TENON_CORE_PROBE_H

#include <stdint.h>
#include <time.h>

#define TN__PROBE_FD 3
#define TN__PROBE_GREETING "tenon-probe " TN_VERSION "\n"

static inline int64_t tn__milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

#endif
