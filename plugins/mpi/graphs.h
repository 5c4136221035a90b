/* Graphs as bytes: their counts, then their arrays, each padded to 8 bytes. */
#ifndef TENON_MPI_GRAPHS_H
#define TENON_MPI_GRAPHS_H

#include "protocol.h"

enum { TN__MOST_OPERANDS = 16 };

/* One node as a graph of its own, without names or anything else that tells it from its like in another layer. It
 * points into itself. */
typedef struct tn__excerpt {
    tn_graph graph;
    tn_node node;
    tn_value values[TN__MOST_OPERANDS];
    tn_value_id operands[TN__MOST_OPERANDS];
    uint32_t bounds[TN__MOST_SYMBOLS];
} tn__excerpt;

/* TN_ERROR_UNSUPPORTED for a node that this version does not know. */
tn_status tn__excerpt_node(const tn_graph *graph, uint32_t index, tn__excerpt *excerpt, tn_error *reason);

uint64_t tn__graph_bytes(const tn_graph *graph);
/* Gives the end of what it wrote. */
uint8_t *tn__write_graph(const tn_graph *graph, uint8_t *to);
/* The graph points into the bytes, and `*from` moves past it. Only its size is checked, not what it says. */
tn_status tn__read_graph(const uint8_t **from, const uint8_t *end, tn_graph *graph, tn_error *error);

#endif
