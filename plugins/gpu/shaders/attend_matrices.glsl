/* Flash attention for prompts, on cooperative matrices. A subgroup has ROWS of the item's queries, and LANES of its
 * threads share the softmax of one. Keys and values take turns in `staged`, as [entry][octets and padding] in F16,
 * and each is on its way from memory while the other is multiplied. Entries outside all the spans are read as zeros. */

const uint KEY_OCTETS = fixed_KEY_SIZE / 8, VALUE_OCTETS = fixed_VALUE_SIZE / 8, STRIDE = fixed_WIDEST_SIZE / 8 + 1;
const uint GROUP_SIZE = FLASH_QUERIES / ROWS * fixed_SUBGROUP, LANES = fixed_SUBGROUP / ROWS;
const uint MOST_FETCHED = (FLASH_ENTRIES * (STRIDE - 1) + GROUP_SIZE - 1) / GROUP_SIZE, OWN = FLASH_ENTRIES / LANES;
const uint SCORE_STRIDE = FLASH_ENTRIES + 4, SHARE_STRIDE = FLASH_ENTRIES / 8 + 1;

uvec4 fetched[MOST_FETCHED];

/* `span` holds the entries that any of the queries sees. */
FUNCTION void fetch_entries(uint place, uint type, uint octets, uint stored_size, uint first_page, uint head,
                            uint first, uvec2 span) {
    UNROLL for (uint i = 0; i < END(MOST_FETCHED); i++) {
        uint at = i * GROUP_SIZE + THREAD, entry = first + at / octets, length = arguments.page_length;
        fetched[i] = uvec4(0);
        if (at < FLASH_ENTRIES * octets && entry >= span.x && entry < span.y) {
            uint page = min(AT(uint, ATTEND_PAGES, first_page + entry / length), arguments.page_count - 1);
            ulong row = ulong(page * length + entry % length) * arguments.head_count + head;
            fetched[i] =
                load_halves(type, ADDRESS(place) + row * row_bytes(type, stored_size), stored_size, at % octets * 8);
        }
    }
}

FUNCTION void stage_fetched(uint octets) {
    BARRIER();
    UNROLL for (uint i = 0; i < END(MOST_FETCHED); i++) {
        uint at = i * GROUP_SIZE + THREAD;
        if (at < FLASH_ENTRIES * octets)
            staged[at / octets * STRIDE + at % octets] = fetched[i];
    }
    BARRIER();
}

FUNCTION uvec2 span_of(query_tile tile, uint query) {
    uint token = (tile.first + query) / arguments.group;
    return query < tile.count ? uvec2(AT(uint, ATTEND_SPANS, 2 * token), AT(uint, ATTEND_SPANS, 2 * token + 1))
                              : uvec2(~0u, 0);
}

/* A matrix with each query's factor all along its row. */
FUNCTION SUMS spread_factors(uint query, float factor) {
    subgroupBarrier();
    UNROLL for (uint c = 0; c < END(COLUMNS / LANES); c++) {
        scores[query * SCORE_STRIDE + c * LANES + LANE % LANES] = factor;
    }
    subgroupBarrier();
    SUMS factors;
    coopMatLoad(factors, scores, gl_SubgroupID * ROWS * SCORE_STRIDE, SCORE_STRIDE, BY_ROWS);
    subgroupBarrier();
    return factors;
}

/* Turns this thread's scores into shares, and tells by how much the earlier sums fade. */
FUNCTION float soften(uint query, uint first, uvec2 span, INOUT float highest, INOUT float total) {
    uint own = LANE % LANES * OWN;
    float mine[OWN], now = highest;
    UNROLL for (uint i = 0; i < END(OWN); i++) {
        float score = hold_under(arguments.cap, scores[query * SCORE_STRIDE + own + i] * arguments.scale);
        mine[i] = first + own + i >= span.x && first + own + i < span.y ? score : -INFINITY;
        now = max(now, mine[i]);
    }
    UNROLL for (uint distance = 1; distance < LANES; distance *= 2) {
        now = max(now, subgroupShuffleXor(now, distance));
    }
    float fading = now == highest ? 1 : exp(highest - now);
    highest = now;
    total *= fading;
    UNROLL for (uint i = 0; i < END(OWN); i += 8) {
        uvec4 halves;
        UNROLL for (uint j = 0; j < 8; j += 2) {
            vec2 two = vec2(mine[i + j], mine[i + j + 1]);
            f16vec2 rounded = f16vec2(mix(exp(two - now), vec2(0), equal(two, vec2(-INFINITY))));
            halves[j / 2] = packFloat2x16(rounded);
            total += float(rounded.x) + float(rounded.y);
        }
        shares[query * SHARE_STRIDE + (own + i) / 8] = halves;
    }
    return fading;
}

KERNEL(attend_matrices, FIXED_THREADS, attention_arguments) {
    SHARED uvec4 staged[FLASH_ENTRIES * (fixed_WIDEST_SIZE / 8 + 1)], shares[FLASH_QUERIES * (FLASH_ENTRIES / 8 + 1)];
    SHARED float scores[FLASH_QUERIES * (FLASH_ENTRIES + 4)];
    uint group = arguments.group, head_count = arguments.head_count, listed = COUNT(arguments.pages);
    uint token_count = COUNT(arguments.tokens), sequence_count = COUNT(arguments.sequences);
    uint tile_count = token_count != 0 ? token_count * group / FLASH_QUERIES + sequence_count : 0;
    uint first_query = gl_SubgroupID * ROWS, query = first_query + LANE / LANES;

    /* The last queries have the most to do, and so go first. */
    EACH_ITEM(item, tile_count * head_count) {
        uint head = item % head_count;
        query_tile tile = find_queries(ADDRESS(ATTEND_SEQUENCES), sequence_count, token_count, group, FLASH_QUERIES,
                                       tile_count - 1 - item / head_count);
        if (tile.count == 0)
            continue;
        uvec2 whole = uvec2(~0u, 0), span = span_of(tile, query);
        for (uint q = 0; q < tile.count; q++)
            whole = uvec2(min(whole.x, span_of(tile, q).x), max(whole.y, span_of(tile, q).y));
        whole.y = min(whole.y, (listed - min(tile.first_page, listed)) * arguments.page_length);
        span.y = min(span.y, whole.y);

        LEFT queries[fixed_KEY_SIZE / DEPTH];
        ROLLED for (uint first = 0; first < FLASH_QUERIES; first += FLASH_ENTRIES) {
            UNROLL for (uint i = 0; i < END(MOST_FETCHED); i++) {
                uint at = i * GROUP_SIZE + THREAD, which = min(first + at / KEY_OCTETS, tile.count - 1);
                ulong row = query_row(tile.first + which, group, head, head_count);
                fetched[i] = load_halves(GPU_F32, ADDRESS(ATTEND_Q) + row * fixed_KEY_SIZE * 4, fixed_KEY_SIZE,
                                         at % KEY_OCTETS * 8);
            }
            stage_fetched(KEY_OCTETS);
            if (first_query - first < FLASH_ENTRIES) {
                UNROLL for (uint k = 0; k < END(fixed_KEY_SIZE / DEPTH); k++) {
                    coopMatLoad(queries[k], staged, (first_query - first) * STRIDE + k * DEPTH / 8, STRIDE, BY_ROWS);
                }
            }
        }

        /* A sink is the first score, and is in the first lane's total. */
        bool has_sinks = HAS(ATTEND_SINKS);
        float highest = has_sinks ? AT(float, ATTEND_SINKS, head * group + (tile.first + query) % group) : -INFINITY;
        float total = has_sinks && LANE % LANES == 0 ? 1 : 0;
        SUMS sums[fixed_VALUE_SIZE / COLUMNS];
        UNROLL for (uint c = 0; c < END(fixed_VALUE_SIZE / COLUMNS); c++) {
            sums[c] = SUMS(0);
        }
        uint first = whole.x / FLASH_ENTRIES * FLASH_ENTRIES;
        fetch_entries(ATTEND_KEYS, fixed_TYPE, KEY_OCTETS, fixed_KEY_SIZE, tile.first_page, head, first, whole);
        for (; first < whole.y; first += FLASH_ENTRIES) {
            stage_fetched(KEY_OCTETS);
            fetch_entries(ATTEND_VALUES, fixed_VALUE_TYPE, VALUE_OCTETS, arguments.stored_value_size, tile.first_page,
                          head, first, whole);
            UNROLL for (uint c = 0; c < END(FLASH_ENTRIES); c += COLUMNS) {
                SUMS made = SUMS(0);
                UNROLL for (uint k = 0; k < END(fixed_KEY_SIZE / DEPTH); k++) {
                    RIGHT keys;
                    coopMatLoad(keys, staged, c * STRIDE + k * DEPTH / 8, STRIDE, BY_COLUMNS);
                    made = coopMatMulAdd(queries[k], keys, made);
                }
                coopMatStore(made, scores, first_query * SCORE_STRIDE + c, SCORE_STRIDE, BY_ROWS);
            }
            subgroupBarrier();
            SUMS fading = spread_factors(query, soften(query, first, span, highest, total));

            stage_fetched(VALUE_OCTETS);
            fetch_entries(ATTEND_KEYS, fixed_TYPE, KEY_OCTETS, fixed_KEY_SIZE, tile.first_page, head,
                          first + FLASH_ENTRIES, whole);
            LEFT weights[FLASH_ENTRIES / DEPTH];
            UNROLL for (uint k = 0; k < END(FLASH_ENTRIES / DEPTH); k++) {
                coopMatLoad(weights[k], shares, first_query * SHARE_STRIDE + k * DEPTH / 8, SHARE_STRIDE, BY_ROWS);
            }
            UNROLL for (uint c = 0; c < END(fixed_VALUE_SIZE / COLUMNS); c++) {
                sums[c] = sums[c] * fading;
                UNROLL for (uint k = 0; k < END(FLASH_ENTRIES / DEPTH); k++) {
                    RIGHT values;
                    coopMatLoad(values, staged, k * DEPTH * STRIDE + c * COLUMNS / 8, STRIDE, BY_ROWS);
                    sums[c] = coopMatMulAdd(weights[k], values, sums[c]);
                }
            }
        }

        UNROLL for (uint distance = 1; distance < LANES; distance *= 2) {
            total += subgroupShuffleXor(total, distance);
        }
        ulong row = query_row(tile.first + query, group, head, head_count);
        UNROLL for (uint c = 0; c < END(fixed_VALUE_SIZE / COLUMNS); c++) {
            coopMatStore(sums[c], scores, first_query * SCORE_STRIDE, SCORE_STRIDE, BY_ROWS);
            subgroupBarrier();
            for (uint i = LANE % LANES; i < COLUMNS && query < tile.count; i += LANES)
                AT(float, ATTEND_RESULT, row * fixed_VALUE_SIZE + c * COLUMNS + i) =
                    scores[query * SCORE_STRIDE + i] / total;
            subgroupBarrier();
        }
    }
}
