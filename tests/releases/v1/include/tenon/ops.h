/* The operations of a graph, and their attributes. The reference plugin is their executable specification.
 *
 * Shapes are given outermost first, and `?` marks an input that may be TN_NO_VALUE or left off the end. Values are
 * F32 unless a type is named; "any" is a float or block type. Numbers are permanent: a new meaning gets a new one.
 */
#ifndef TENON_OPS_H
#define TENON_OPS_H

#include <stddef.h>
#include <stdint.h>

#define TN_OPS(X)                                                                                                  \
    /* table any[R, W], ids I32[N] -> [N, W]. An id outside the table gives a row of zeros. */                     \
    X(GATHER_ROWS, 1)                                                                                              \
    /* x[N, W], ids I32[N] -> state any[R, W], rounding to its type. An id outside the state writes nothing; the   \
     * others differ from one another. */                                                                          \
    X(SCATTER_ROWS, 2)                                                                                             \
    /* x[N, K], weight any[M, K], bias[M]? -> [N, M]. With a block type, a plugin may round x to 8 bits.           \
     * A weight that is streamed, here and in ROUTED_MATMUL, is a dense input of the graph; a plugin may decline   \
     * that. */                                                                                                    \
    X(MATMUL, 3)                                                                                                   \
    /* a[N, W], b[N, W] or b[W] -> [N, W] */                                                                       \
    X(ADD, 4)                                                                                                      \
    X(MUL, 5)                                                                                                      \
    /* x[N, W], weight[G], bias[G]? -> [N, W]. Each group of G elements is normalised alone. EPSILON. */           \
    X(RMS_NORM, 6)                                                                                                 \
    X(LAYER_NORM, 7)                                                                                               \
    /* x[N, W], factor[N, W]? -> f(x) * factor. ACTIVATION, and for one of them LIMIT and SCALE. */                \
    X(ACTIVATE, 8)                                                                                                 \
    /* x[N, H * HEAD_SIZE], positions I32[N], frequencies[P] -> the same shape. Pair i of the first 2P elements of \
     * each head turns by the F32 product position * frequencies[i], and is multiplied by SCALE. PAIRING. */       \
    X(ROPE, 9)                                                                                                     \
    /* q[N, H * D], keys any[pages, L, G, D], values any[pages, L, G, E], sequences I32[S, 3], pages I32[P],       \
     * spans I32[N, 2], sinks[H]? -> [N, H * E]. Scores are multiplied by SCALE, by default 1 / sqrt(D), then held \
     * under CAP. A head's sink is one more score, taken as it is, whose value is zero. The keys may be the values \
     * too, and then HEAD_SIZE may say that a value is only the first E elements of its key.                       \
     * A sequence is (first token, token count, index of its first page in `pages`), and the sequences tile the    \
     * tokens in order. Entry e of a sequence is row e % L of its page e / L. A token's span is (first, end): it   \
     * attends to the entries first <= e < end, at least one. Query head h reads cache head h / (H / G). */        \
    X(ATTENTION, 10)                                                                                               \
    /* scores[N, E], bias[E]?, factors[E]? -> experts I32[N, COUNT], shares[N, COUNT]: those of most merit in      \
     * falling order, the lower index first among equals. A merit is the F32 sum of score and bias. With GROUPS,   \
     * the experts form that many equal runs, and only the KEPT_GROUPS best by GROUP_MERIT are chosen from. Shares \
     * come from the scores alone, by SHARING, and are multiplied by SCALE and by their expert's factor. */        \
    X(ROUTE, 11)                                                                                                   \
    /* x[N, K] or x[N, C * K], weights any[E, M, K], experts I32[N, C]?, bias[E, M]? -> [N, C * M]: one product    \
     * for each chosen expert, of the token's one row or of its C rows. An expert outside the weights gives zeros. \
     * Without `experts`, every token chooses all E in order, which gives each head a matrix of its own. */        \
    X(ROUTED_MATMUL, 12)                                                                                           \
    /* x[N, W], weight[W, T], sequences I32[S, 4], bias[W]? -> [N, W], state[slots, T - 1, W]. Each channel is     \
     * convolved with its last T inputs, the oldest first. A sequence is (first token, token count, source slot,   \
     * destination slot), and the sequences tile the tokens in order. Its earlier inputs come from the source, or  \
     * are zero if that is -1, and its last T - 1 inputs go to the destination, which may be the source. No slot   \
     * is the destination of one sequence and either slot of another. */                                           \
    X(CAUSAL_CONV, 13)                                                                                             \
    /* x[N, H * P], steps[N, H], rates[H, Z] or [H], b[N, G * Z], c[N, G * Z], skip[H], sequences I32[S, 4]        \
     * -> [N, H * P], state[slots, H * P, Z]. The selective scan, with sequences as in CAUSAL_CONV. Channel i is   \
     * of head h = i / P and group g = h / (H / G). Token by token, with d = log(1 + exp(steps[h])):               \
     *   state[i, z] = state[i, z] * exp(d * rates[h, z]) + d * x[i] * b[g, z], rounded to F32                     \
     *   result[i] = skip[h] * x[i] + the sum over z of state[i, z] * c[g, z] */                                   \
    X(SELECTIVE_SCAN, 14)                                                                                          \
    /* x[N, C * W], shares[N, C] -> [N, W]: the sum of a token's C rows, each times its share. */                  \
    X(COMBINE, 15)                                                                                                 \
    /* x[N, W] -> x times SCALE, then held under CAP. */                                                           \
    X(SCALE, 16)                                                                                                   \
    /* state any[R, W], ids I32[N] -> [N, W] of the state's type, bit for bit and dense whatever the state's       \
     * layout. An id outside the state gives a row of zero bytes. */                                               \
    X(READ_ROWS, 17)                                                                                               \
    /* x[N, W] of the state's type, ids I32[N] -> state any[R, W], bit for bit. Ids are as in SCATTER_ROWS. */     \
    X(WRITE_ROWS, 18)                                                                                              \
    /* x[N, H * HEAD_SIZE] -> [N, H * COUNT]: of each head, COUNT elements from START on. Without HEAD_SIZE, a row \
     * is one head. */                                                                                             \
    X(SLICE, 19)                                                                                                   \
    /* a[N, H * HEAD_SIZE], b[N, H * B] -> [N, H * (HEAD_SIZE + B)]: each head of a, then that of b. Without       \
     * HEAD_SIZE, a row is one head. */                                                                            \
    X(JOIN, 20)                                                                                                    \
    /* v[N, H * E], steps[N, H], rates[H], k[N, G * D], q[N, G * D], strengths[N, H], sequences I32[S, 4]          \
     * -> [N, H * E], state[slots, H * D, E]. The gated delta rule, with sequences as in CAUSAL_CONV. Head h reads \
     * the k and q of one group, by GROUPING, each divided by sqrt(its sum of squares + EPSILON). Token by token,  \
     * with the head's state as a matrix M[D, E] and a = exp(rates[h] * log(1 + exp(steps[h]))):                   \
     *   u = (v - a * k M) / (1 + exp(-strengths[h]))                                                              \
     *   M[d, e] = a * M[d, e] + k[d] * u[e], rounded to F32                                                       \
     *   result = q M / sqrt(D) */                                                                                 \
    X(DELTA_SCAN, 21)

/* Zero is every attribute's default, and an attribute at its default is left out of the graph. */
#define TN_ATTRIBUTES(X)                                                                                           \
    X(EPSILON, 1)      /* real */                                                                                  \
    X(SCALE, 2)        /* real; left out, it is 1 unless the op says otherwise */                                  \
    X(ACTIVATION, 3)   /* TN_ACTIVATION_* */                                                                       \
    X(HEAD_SIZE, 4)    /* integer */                                                                               \
    X(PAIRING, 5)      /* TN_PAIRING_* */                                                                          \
    X(COUNT, 6)        /* integer */                                                                               \
    X(CAP, 7)          /* real: x becomes CAP * tanh(x / CAP); left out, x stays as it is */                       \
    X(SHARING, 8)      /* TN_SHARING_* */                                                                          \
    X(LIMIT, 9)        /* real */                                                                                  \
    X(START, 10)       /* integer */                                                                               \
    X(GROUPS, 11)      /* integer */                                                                               \
    X(KEPT_GROUPS, 12) /* integer */                                                                               \
    X(GROUP_MERIT, 13) /* TN_GROUP_MERIT_* */                                                                      \
    X(GROUPING, 14)    /* TN_GROUPING_* */

typedef uint32_t tn_op;
typedef uint32_t tn_attribute_key;
enum {
#define TN_OP_NUMBER(name, number) TN_OP_##name = (number),
    TN_OPS(TN_OP_NUMBER)
#undef TN_OP_NUMBER
};
enum {
#define TN_ATTRIBUTE_NUMBER(name, number) TN_ATTRIBUTE_##name = (number),
    TN_ATTRIBUTES(TN_ATTRIBUTE_NUMBER)
#undef TN_ATTRIBUTE_NUMBER
};

enum {
    TN_ACTIVATION_SILU = 0,         /* x / (1 + exp(-x)) */
    TN_ACTIVATION_GELU_TANH = 1,    /* x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3))) */
    TN_ACTIVATION_GELU_ERF = 2,     /* x / 2 * (1 + erf(x / sqrt(2))) */
    TN_ACTIVATION_RELU_SQUARED = 3, /* max(x, 0)^2 */
    TN_ACTIVATION_SIGMOID = 4,      /* 1 / (1 + exp(-x)) */
    /* g / (1 + exp(-SCALE * g)) with g = min(x, LIMIT). It needs a factor, which is held between -LIMIT and LIMIT
     * and then has 1 added. */
    TN_ACTIVATION_CLAMPED_SWISH = 5,
};

enum {
    TN_SHARING_CHOSEN = 0,       /* the softmax over the chosen scores */
    TN_SHARING_ALL = 1,          /* the softmax over all the scores */
    TN_SHARING_SCORES = 2,       /* the scores as they are, which ranks logits */
    TN_SHARING_PROPORTIONAL = 3, /* each score over (the sum of the chosen scores + 1e-20) */
};

enum {
    TN_GROUP_MERIT_BEST = 0,     /* that of its best expert */
    TN_GROUP_MERIT_BEST_TWO = 1, /* the F32 sum of those of its best two */
};

enum {
    TN_GROUPING_RUNS = 0,  /* head h is of group h / (H / G) */
    TN_GROUPING_CYCLE = 1, /* head h is of group h % G */
};

enum {
    TN_PAIRING_ADJACENT = 0, /* pair i is elements 2i and 2i + 1 */
    TN_PAIRING_HALVES = 1,   /* pair i is elements i and i + P */
};

#define TN_NAME_CASE(name, number)                                                                                 \
    case (number):                                                                                                 \
        return #name;

static inline const char *tn_op_name(tn_op op) {
    switch (op) {
        TN_OPS(TN_NAME_CASE)
    default:
        return "an unknown op";
    }
}

static inline const char *tn_attribute_name(tn_attribute_key key) {
    switch (key) {
        TN_ATTRIBUTES(TN_NAME_CASE)
    default:
        return "an unknown attribute";
    }
}

#undef TN_NAME_CASE

#endif
