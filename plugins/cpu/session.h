#ifndef TENON_CPU_SESSION_H
#define TENON_CPU_SESSION_H

#include <tenon/plugin.h>

#include "pool.h"

struct tn_driver {
    const tn_host *host;
    tn__topology topology;
    atomic_bool warned; /* of too many threads */
};

struct tn_session {
    tn_driver *driver;
    uint32_t thread_count;
    tn__pool *pool; /* NULL until there is work for it: planning needs none */
};

tn_status tn__session_start_pool(tn_session *session, tn_error *error);

tn_status tn__measure(tn_session *session, tn_limits *limits, tn_error *error);

#endif
