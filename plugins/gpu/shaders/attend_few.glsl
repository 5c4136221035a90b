/* Attention for few tokens, whose speed is that of memory. LANES neighbouring threads read an entry's key and value, an
 * octet each, and add up its scores within their team. Each such stream has several entries in flight, and a softmax
 * of its own; the streams meet at the end. The places and the splits are those of attention.cl. */

layout(constant_id = FIXED_TILE_TOKENS) const uint QUERIES = 1;
layout(constant_id = FIXED_KEY_SIZE) const uint SIZE = 64;
#define LANES (SIZE / 8)
#define STREAMS (THREADS / LANES)

/* For each query. */
uvec2 spans[ATTEND_QUERIES];
float queries[ATTEND_QUERIES][8], sums[ATTEND_QUERIES][8], highest[ATTEND_QUERIES], totals[ATTEND_QUERIES];

FUNCTION void attend_to(uint first_page, uint head, uint first, uvec2 whole) {
    float keys[FEW_IN_FLIGHT][8], values[FEW_IN_FLIGHT][8];
    uint at = THREAD % LANES * 8, length = arguments.page_length, stored_size = arguments.stored_value_size;
    UNROLL for (uint e = 0; e < FEW_IN_FLIGHT; e++) {
        /* An entry outside all the spans reads one inside, and counts for nothing. */
        uint entry = clamp(first + e * STREAMS, whole.x, whole.y - 1);
        uint page = min(AT(uint, ATTEND_PAGES, first_page + entry / length), arguments.page_count - 1);
        ulong row = ulong(page * length + entry % length) * arguments.head_count + head;
        load_octet(fixed_TYPE, ADDRESS(ATTEND_KEYS) + row * row_bytes(fixed_TYPE, SIZE), SIZE, at, keys[e]);
        load_octet(fixed_VALUE_TYPE, ADDRESS(ATTEND_VALUES) + row * row_bytes(fixed_VALUE_TYPE, stored_size), SIZE, at,
                   values[e]);
    }
    UNROLL for (uint q = 0; q < QUERIES; q++) {
        float scores[FEW_IN_FLIGHT], now = highest[q];
        UNROLL for (uint e = 0; e < FEW_IN_FLIGHT; e++) {
            float score = 0;
            UNROLL for (uint i = 0; i < 8; i++) {
                score = fma(queries[q][i], keys[e][i], score);
            }
            UNROLL for (uint distance = 1; distance < LANES; distance *= 2) {
                score += FROM_TEAMMATE(score, distance);
            }
            bool is_seen = first + e * STREAMS >= spans[q].x && first + e * STREAMS < min(spans[q].y, whole.y);
            scores[e] = is_seen ? hold_under(arguments.cap, score * arguments.scale) : -INFINITY;
            now = max(now, scores[e]);
        }
        float fading = now == highest[q] ? 1 : exp(highest[q] - now);
        highest[q] = now;
        totals[q] *= fading;
        UNROLL for (uint i = 0; i < 8; i++) {
            sums[q][i] *= fading;
        }
        UNROLL for (uint e = 0; e < FEW_IN_FLIGHT; e++) {
            if (scores[e] != -INFINITY) {
                float share = exp(scores[e] - now);
                totals[q] += share;
                UNROLL for (uint i = 0; i < 8; i++) {
                    sums[q][i] = fma(share, values[e][i], sums[q][i]);
                }
            }
        }
    }
}

/* Joins the streams of the first query, and moves the others up, since registers cannot be indexed. */
FUNCTION void join_streams(ulong row, uint split) {
    BARRIER();
    UNROLL for (uint i = 0; i < 8; i++) {
        met[THREAD * 8 + i] = sums[0][i];
    }
    if (THREAD % LANES == 0)
        met_softmax[THREAD / LANES] = vec2(highest[0], totals[0]);
    UNROLL for (uint q = 1; q < QUERIES; q++) {
        sums[q - 1] = sums[q], highest[q - 1] = highest[q], totals[q - 1] = totals[q];
    }
    BARRIER();
    ulong part = (row * arguments.split_count + split) * (SIZE + 2);
    for (uint i = THREAD; i < SIZE; i += THREADS) {
        float top = -INFINITY, sum = 0, total = 0;
        for (uint s = 0; s < STREAMS; s++)
            top = max(top, met_softmax[s].x);
        for (uint s = 0; s < STREAMS; s++) {
            float weight = met_softmax[s].x == -INFINITY ? 0 : exp(met_softmax[s].x - top);
            sum = fma(weight, met[s * SIZE + i], sum);
            total = fma(weight, met_softmax[s].y, total);
        }
        if (arguments.split_count == 1) {
            AT(float, ATTEND_RESULT, row * SIZE + i) = sum / total;
        } else {
            AT(float, ATTEND_PARTS, part + i) = sum;
            if (i < 2)
                AT(float, ATTEND_PARTS, part + SIZE + i) = i == 0 ? top : total;
        }
    }
}

KERNEL(attend_few, THREADS, attention_arguments) {
    SHARED float met[THREADS * 8];
    SHARED vec2 met_softmax[THREADS / 8];
    uint group = arguments.group, head_count = arguments.head_count, split_count = arguments.split_count;
    uint token_count = COUNT(arguments.tokens), sequence_count = COUNT(arguments.sequences);
    uint tile_count = token_count != 0 ? token_count * group / QUERIES + sequence_count : 0;
    uint listed = COUNT(arguments.pages), round_length = FEW_IN_FLIGHT * STREAMS;
    EACH_ITEM(item, tile_count * head_count * split_count) {
        uint split = item % split_count, head = item / split_count % head_count;
        query_tile tile = find_queries(ADDRESS(ATTEND_SEQUENCES), sequence_count, token_count, group, QUERIES,
                                       item / split_count / head_count);
        if (tile.count == 0)
            continue;
        /* A sink is the first score of the first stream. Queries past the tile's repeat its last. */
        bool has_sinks = HAS(ATTEND_SINKS) && split == 0 && THREAD < LANES;
        uvec2 whole = uvec2(~0u, 0);
        UNROLL for (uint q = 0; q < QUERIES; q++) {
            uint query = tile.first + min(q, tile.count - 1), token = query / group;
            spans[q] = uvec2(AT(uint, ATTEND_SPANS, 2 * token), AT(uint, ATTEND_SPANS, 2 * token + 1));
            whole = uvec2(min(whole.x, spans[q].x), max(whole.y, spans[q].y));
            load_floats(ADDRESS(ATTEND_Q) + query_row(query, group, head, head_count) * SIZE * 4, SIZE,
                        THREAD % LANES * 8, queries[q]);
            float sink = as_float(WORD_OR(ATTEND_SINKS, head * group + query % group, 0));
            highest[q] = has_sinks ? sink : -INFINITY;
            totals[q] = has_sinks ? 1 : 0;
            CLEAR(sums[q], 8);
        }
        whole.y = min(whole.y, (listed - min(tile.first_page, listed)) * arguments.page_length);
        uint round_count = whole.x < whole.y ? divide_up(whole.y - whole.x, round_length) : 0;
        for (uint index = split; index < round_count; index += split_count)
            attend_to(tile.first_page, head, whole.x + index * round_length + THREAD / LANES, whole);
        for (uint q = 0; q < tile.count; q++)
            join_streams(query_row(tile.first + q, group, head, head_count), split);
    }
}
