/* Flash attention over pages. Queries are numbered token * group + head in the group, and those of an item share
 * one pass over the cache, a tile of THREADS entries at a time: each thread scores one entry against all the
 * queries, and then sums one octet of the values over a share of the entries.
 *
 * Tiles lie at fixed entries, and an entry outside a span counts for exactly nothing, so with one split a token's
 * result does not depend on its neighbours. Tables that point outside the cache are held inside it. */

/* The usual type gets a copy of its own. */
FUNCTION void load_cached(uint type, address row, uint width, uint at, OUT float to[8]) {
    if (type == GPU_F16)
        load_float_octet(GPU_F16, row, width, at, to);
    else
        load_octet(type, row, width, at, to);
}

KERNEL(attend, THREADS, attention_arguments) {
    BEGIN;
    SHARED float queries[ATTEND_QUERIES * ATTEND_MOST_KEY_SIZE], shares[ATTEND_QUERIES * THREADS];
    SHARED float room[ATTEND_QUERIES * PARTS], highest[ATTEND_QUERIES], fading[ATTEND_QUERIES];
    SHARED uint cache_rows[THREADS];
    uint key_type = FIXED(TYPE, arguments.key_type), value_type = FIXED(VALUE_TYPE, arguments.value_type);
    uint stored_size = arguments.stored_value_size;
    uint group = arguments.group, head_count = arguments.head_count, split_count = arguments.split_count;
    uint key_size = arguments.key_size, value_size = arguments.value_size, page_length = arguments.page_length;
    uint padded_size = divide_up(key_size, 8) * 8, octet_count = divide_up(value_size, 8),
         lanes = THREADS / octet_count;
    uint token_count = COUNT(arguments.tokens), sequence_count = COUNT(arguments.sequences),
         listed = COUNT(arguments.pages);
    uint tile_count = token_count != 0 ? token_count * group / ATTEND_QUERIES + sequence_count : 0;

    EACH_ITEM(item, tile_count * head_count * split_count) {
        uint split = item % split_count, head = item / split_count % head_count;
        query_tile mine = find_queries(ADDRESS(ATTEND_SEQUENCES), sequence_count, token_count, group,
                                       ATTEND_QUERIES, tile_count - 1 - item / split_count / head_count);
        uint firsts[ATTEND_QUERIES], ends[ATTEND_QUERIES], low = ~0u, high = 0;
        UNROLL for (uint q = 0; q < ATTEND_QUERIES; q++) {
            firsts[q] = q < mine.count ? AT(uint, ATTEND_SPANS, (mine.first + q) / group * 2) : ~0u;
            ends[q] = q < mine.count ? AT(uint, ATTEND_SPANS, (mine.first + q) / group * 2 + 1) : 0;
            low = min(low, firsts[q]), high = max(high, ends[q]);
        }
        high = min(high, (listed - min(mine.first_page, listed)) * page_length);
        for (uint i = THREAD; i < mine.count * padded_size; i += THREADS) {
            ulong row = query_row(mine.first + i / padded_size, group, head, head_count);
            queries[i] = i % padded_size < key_size ? AT(float, ATTEND_Q, row *key_size + i % padded_size) : 0;
        }
        /* A sink is the first score of the first split, and is in the first thread's totals. */
        bool has_sinks = HAS(ATTEND_SINKS) && split == 0;
        if (THREAD < ATTEND_QUERIES)
            highest[THREAD] =
                has_sinks ? AT(float, ATTEND_SINKS, head *group + (mine.first + THREAD) % group) : -INFINITY;
        BARRIER();

        float sums[ATTEND_QUERIES][8], totals[ATTEND_QUERIES], values[8];
        UNROLL for (uint q = 0; q < ATTEND_QUERIES; q++) {
            CLEAR(sums[q], 8);
            totals[q] = has_sinks && THREAD == 0 ? 1 : 0;
        }
        for (uint tile = low / THREADS + split; tile < divide_up(high, THREADS); tile += split_count) {
            uint entry = tile * THREADS + THREAD;
            float scores[ATTEND_QUERIES];
            CLEAR(scores, ATTEND_QUERIES);
            if (entry >= low && entry < high) {
                uint page =
                    min(AT(uint, ATTEND_PAGES, mine.first_page + entry / page_length), arguments.page_count - 1);
                cache_rows[THREAD] = page * page_length + entry % page_length;
                address key = ADDRESS(ATTEND_KEYS) +
                              (ulong(cache_rows[THREAD]) * head_count + head) * row_bytes(key_type, key_size);
                for (uint at = 0; at < key_size; at += 8) {
                    load_cached(key_type, key, key_size, at, values);
                    UNROLL for (uint i = 0; i < 8 * ATTEND_QUERIES; i++) {
                        if (i / 8 < mine.count)
                            scores[i / 8] =
                                fma(queries[i / 8 * padded_size + at + i % 8], values[i % 8], scores[i / 8]);
                    }
                }
            }
            UNROLL for (uint q = 0; q < ATTEND_QUERIES; q++) {
                bool is_seen = entry >= firsts[q] && entry < min(ends[q], high);
                scores[q] = is_seen ? hold_under(arguments.cap, scores[q] * arguments.scale) : -INFINITY;
                deposit_highest(room, q, scores[q]);
            }
            BARRIER();
            if (THREAD < ATTEND_QUERIES) {
                float before = highest[THREAD], now = fmax(before, collect_highest(room, THREAD));
                highest[THREAD] = now;
                fading[THREAD] = now == before ? 1 : exp(before - now);
            }
            BARRIER();
            UNROLL for (uint q = 0; q < ATTEND_QUERIES; q++) {
                float share = scores[q] == -INFINITY ? 0 : exp(scores[q] - highest[q]);
                shares[q * THREADS + THREAD] = share;
                totals[q] = fma(totals[q], fading[q], share);
                UNROLL for (uint i = 0; i < 8; i++) {
                    sums[q][i] *= fading[q];
                }
            }
            BARRIER();
            for (uint e = THREAD / octet_count; e < THREADS && THREAD < lanes * octet_count; e += lanes) {
                if (tile * THREADS + e < low || tile * THREADS + e >= high)
                    continue;
                address value = ADDRESS(ATTEND_VALUES) +
                                (ulong(cache_rows[e]) * head_count + head) * row_bytes(value_type, stored_size);
                load_cached(value_type, value, stored_size, THREAD % octet_count * 8, values);
                UNROLL for (uint q = 0; q < ATTEND_QUERIES; q++) {
                    float share = shares[q * THREADS + e];
                    UNROLL for (uint i = 0; i < 8; i++) {
                        sums[q][i] = share != 0 ? fma(share, values[i], sums[q][i]) : sums[q][i];
                    }
                }
            }
            BARRIER();
        }

        UNROLL for (uint q = 0; q < ATTEND_QUERIES; q++) {
            deposit_sum(room, q, totals[q]);
        }
        BARRIER();
        if (THREAD < ATTEND_QUERIES)
            fading[THREAD] = collect_sum(room, THREAD);
        /* The lanes meet in `shares`, a query at a time. The sums move up, since registers cannot be indexed. */
        for (uint q = 0; q < mine.count; q++) {
            UNROLL for (uint i = 0; i < 8; i++) {
                shares[THREAD * 8 + i] = sums[0][i];
                UNROLL for (uint next = 1; next < ATTEND_QUERIES; next++) {
                    sums[next - 1][i] = sums[next][i];
                }
            }
            BARRIER();
            ulong row = query_row(mine.first + q, group, head, head_count),
                  part = (row * split_count + split) * (value_size + 2);
            for (uint i = THREAD; i < value_size; i += THREADS) {
                float sum = 0;
                for (uint lane = 0; lane < lanes; lane++)
                    sum += shares[lane * octet_count * 8 + i];
                if (split_count == 1)
                    AT(float, ATTEND_RESULT, row *value_size + i) = sum / fading[q];
                else
                    AT(float, ATTEND_PARTS, part + i) = sum;
            }
            if (split_count > 1 && THREAD < 2)
                AT(float, ATTEND_PARTS, part + value_size + THREAD) = THREAD == 1 ? fading[q] : highest[q];
            BARRIER();
        }
        BARRIER();
    }
}

KERNEL(merge_splits, THREADS, attention_arguments) {
    BEGIN;
    uint size = arguments.value_size, split_count = arguments.split_count;
    EACH_ITEM(row, COUNT(arguments.tokens) * arguments.head_count * arguments.group) {
        ulong first = ulong(row) * split_count * (size + 2);
        float highest = -INFINITY;
        for (uint s = 0; s < split_count; s++)
            highest = fmax(highest, AT(float, ATTEND_PARTS, first + s * (size + 2) + size));
        for (uint i = THREAD; i < size; i += THREADS) {
            float sum = 0, total = 0;
            for (uint s = 0; s < split_count; s++) {
                float weight = exp(AT(float, ATTEND_PARTS, first + s * (size + 2) + size) - highest);
                sum = fma(weight, AT(float, ATTEND_PARTS, first + s * (size + 2) + i), sum);
                total = fma(weight, AT(float, ATTEND_PARTS, first + s * (size + 2) + size + 1), total);
            }
            AT(float, ATTEND_RESULT, ulong(row) * size + i) = sum / total;
        }
    }
}
