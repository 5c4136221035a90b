/* Paged attention. The entries of a sequence are cut into chunks at fixed multiples of CHUNK. For each chunk a
 * query gets a part: its scores, their softmax against the chunk's own highest, and the weighted sum of values. The
 * parts are merged in order, whether at once or after several threads have made them. Queries are taken a tile at a
 * time, so that each key and value is loaded once for all of them, and an entry outside a query's span gets a
 * weight of exactly zero.
 *
 * Memory is never idle: a chunk's values are fetched while its keys are scored, and the next keys while those are
 * weighed. A block type is widened to F32: a whole chunk for several tiles, but a piece at a time for one. */
#include <math.h>

#include "attention_tiles.h"
#include "functions.h"
#include "kernels.h"

/* A piece of the values stays in the first cache while all its columns are summed. */
enum { PIECE = 64, WIDENED_PIECE = 32 };

/* The keys or the values of a chunk. */
typedef struct side {
    const uint8_t *blocks[BLOCKS];
    const uint8_t *const *ahead; /* what to fetch while they are first read */
    tn__widen_fn widener;        /* NULL unless they have yet to be widened */
    size_t size;                 /* as they are widened */
    float *wide;
} side;

typedef struct chunk {
    size_t start; /* its first entry */
    side keys, values;
    const uint8_t *stored_values[BLOCKS], *next_keys[BLOCKS];
} chunk;

/* Of a part, or of those merged so far. Its sums are kept beside it. */
typedef struct share {
    float highest, total;
} share;

typedef struct span {
    size_t first, end;
} span;

/* A thread's scratch, with room in the last four for all the queries. */
typedef struct room {
    float *wide_keys, *wide_values, *scores, *partial, *queries, *sums;
    span *spans;
    share *shares;
    size_t tile_length;
} room;

size_t tn__cache_block(void) {
    return BLOCK;
}

static size_t most(size_t a, size_t b) {
    return a > b ? a : b;
}

static size_t widened_count(tn_type type, size_t size) {
    return tn_type_describe(type).block_length > 1 ? CHUNK * padded(size) : 0;
}

static size_t count_tiles(size_t query_count) {
    return (query_count + TILE - 1) / TILE;
}

/* The last may be shorter. */
static size_t tile_length(size_t query_count) {
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): there is a query */
    return (query_count + count_tiles(query_count) - 1) / count_tiles(query_count);
}

size_t tn__attention_work_bytes(const tn__attention *attention, size_t token_count) {
    size_t count = token_count * attention->group;
    size_t stride = padded(attention->key_size), width = padded(attention->value_size);
    size_t widened = widened_count(attention->key_type, stride) + widened_count(attention->value_type, width);
    return sizeof(float) * (widened + TILE * (CHUNK + width) + count_tiles(count) * TILE * stride + count * width) +
           count * (sizeof(span) + sizeof(share));
}

static room divide(const tn__attention *attention, size_t count, void *work) {
    size_t stride = padded(attention->key_size), width = padded(attention->value_size);
    room made = {.wide_keys = work, .tile_length = tile_length(count)};
    made.wide_values = made.wide_keys + widened_count(attention->key_type, stride);
    made.scores = made.wide_values + widened_count(attention->value_type, width);
    made.partial = made.scores + TILE * CHUNK;
    made.queries = made.partial + TILE * width;
    made.sums = made.queries + count_tiles(count) * TILE * stride;
    made.spans = (span *)(made.sums + count * width);
    made.shares = (share *)(made.spans + count);
    return made;
}

/* Turns the scores of `own` into weights, and the others of `all` (whole blocks) into zeros. */
static share soften(float *scores, span all, span own) {
    for (size_t i = all.first; i < own.first; i++)
        scores[i] = -INFINITY;
    for (size_t i = own.end; i < all.end; i++)
        scores[i] = -INFINITY;
    vec top = vec_all(-INFINITY), other_top = top, sum = {0};
    for (size_t i = all.first; i < all.end; i += BLOCK)
        top = vec_max(vec_load(scores + i), top), other_top = vec_max(vec_load(scores + i + LANES), other_top);
    float highest = vec_highest(vec_max(top, other_top));
    for (size_t i = all.first; i < all.end; i += BLOCK) {
        vec weights[] = {vec_load(scores + i) - highest, vec_load(scores + i + LANES) - highest};
        vec_exp_each(weights, 2);
        vec_store(scores + i, weights[0]);
        vec_store(scores + i + LANES, weights[1]);
        sum += weights[0] + weights[1];
    }
    return (share){highest, vec_sum(sum)};
}

static void merge(share *so_far, float *sums, share part, const float *partial, size_t width) {
    float top = part.highest > so_far->highest ? part.highest : so_far->highest;
    vec factors = vec_exp((vec){so_far->highest - top, part.highest - top});
    for (size_t i = 0; i < width; i += LANES)
        vec_store(sums + i, vec_fma(vec_load(partial + i), vec_all(factors[1]), vec_load(sums + i) * factors[0]));
    *so_far = (share){top, so_far->total * factors[0] + part.total * factors[1]};
}

static bool has_nan(const float *x, size_t count) {
    ivec found = {0};
    for (size_t i = 0; i < count; i += LANES)
        found |= ((ivec)vec_load(x + i) & INT32_MAX) > 0x7f800000;
    return vec_any(found);
}

/* Points `blocks`, as far as they hold the entries, at F32 copies. */
static void widen(const side *from, span entries, const uint8_t **blocks) {
    float *to = from->wide;
    for (size_t block = entries.first / BLOCK; block * BLOCK < entries.end; block++, to += BLOCK * from->size) {
        from->widener(from->blocks[block], from->ahead[block], from->size, to);
        blocks[block] = (const uint8_t *)to;
    }
}

/* Runs a kernel on the tile's entries, in pieces that end at multiples of `length`, a power of two. */
static void run_pieces(side *over, tn__tile_fn kernel, tn__tile tile, size_t length) {
    const uint8_t *widened[BLOCKS], *idle[BLOCKS];
    /* The widener fetches for itself. */
    for (size_t block = 0; block < BLOCKS && over->widener; block++)
        idle[block] = (const uint8_t *)over->wide;
    length = over->widener ? WIDENED_PIECE : length;
    tile.blocks = over->widener ? widened : over->blocks;
    tile.ahead = over->widener ? idle : over->ahead;
    for (size_t end = tile.end; tile.first < end; tile.first = tile.end) {
        tile.end = least(end, (tile.first | (length - 1)) + 1);
        if (over->widener)
            widen(over, (span){tile.first, tile.end}, widened);
        kernel(&tile);
    }
    over->ahead = over->blocks;
}

static void weigh(const tn__attention *attention, chunk *entries, span range, const float *weights, size_t count,
                  float *partial) {
    const tn__tile_kernels *kernels = tn__tile_kernels_for(attention->value_type);
    tn__tile tile = {
        .first = range.first, .end = range.end, .size = attention->value_size, .from = weights, .to = partial};
    memset(partial, 0, count * padded(attention->value_size) * sizeof *partial);
    if (attention->values_are_keys)
        run_pieces(&entries->values, kernels->weigh_across[count - 1], tile, CHUNK);
    else
        run_pieces(&entries->values, kernels->weigh[count - 1], tile, PIECE);
}

/* Makes the parts of queries `first` on, in `partial` and `parts`. Bit q is set if query first + q has one. */
static unsigned attend_tile(const tn__attention *attention, chunk *entries, const room *work, size_t first,
                            size_t count, share *parts) {
    size_t width = padded(attention->value_size);
    span own[TILE], all = {CHUNK, 0};
    unsigned seen = 0;
    for (size_t q = 0; q < count; q++) {
        own[q].first = least(most(work->spans[first + q].first, entries->start) - entries->start, CHUNK);
        own[q].end = least(most(work->spans[first + q].end, entries->start) - entries->start, CHUNK);
        if (own[q].first < own[q].end)
            all = (span){least(all.first, own[q].first), most(all.end, own[q].end)}, seen |= 1u << q;
    }
    if (!seen)
        return 0;

    tn__tile tile = {.first = all.first,
                     .end = all.end,
                     .size = attention->key_size,
                     .from = work->queries + first / work->tile_length * TILE * attention->key_size,
                     .to = work->scores};
    run_pieces(&entries->keys, tn__tile_kernels_for(attention->key_type)->score[count - 1], tile, CHUNK);
    span whole = {all.first / BLOCK * BLOCK, padded(all.end)};
    for (size_t q = 0; q < count; q++) {
        float *scores = work->scores + q * CHUNK;
        if (attention->cap > 0)
            tn__scale(scores + whole.first, 1, attention->cap, scores + whole.first, whole.end - whole.first);
        if (seen >> q & 1)
            parts[q] = soften(scores, whole, own[q]);
    }
    weigh(attention, entries, all, work->scores, count, work->partial);
    /* A weight of zero does not cancel a value that is not finite. */
    for (size_t q = 0; q < count; q++)
        if (seen >> q & 1 && own[q].end - own[q].first < all.end - all.first &&
            has_nan(work->partial + q * width, width))
            weigh(attention, entries, own[q], work->scores + q * CHUNK, 1, work->partial + q * width);
    return seen;
}

/* The slot of each block of the chunk at `start`, counted over the heads. Those outside `range` get its nearest. */
static void find_slots(const tn__attention *attention, const tn__queries *which, size_t start, span range,
                       size_t *slots) {
    size_t length = attention->page_length, entry = least(most(start, range.first), range.end - 1) / BLOCK * BLOCK;
    const int32_t *page = attention->pages + which->first_page + entry / length;
    for (size_t block = 0, within = entry % length; block < BLOCKS; block++) {
        slots[block] = ((size_t)*page * attention->cache_head_count + which->cache_head) * length + within;
        if (start + block * BLOCK < entry || entry + BLOCK >= range.end)
            continue;
        entry += BLOCK, within += BLOCK;
        if (within == length)
            page++, within = 0;
    }
}

/* `slots` are those of the chunk, and become those of the next. */
static void open_chunk(const tn__attention *attention, const tn__queries *which, span range, size_t *slots,
                       chunk *entries) {
    size_t key_bytes = tn_type_bytes(attention->key_type, attention->key_size);
    size_t value_bytes = attention->values_are_keys
                             ? key_bytes
                             : tn_type_bytes(attention->value_type, padded(attention->value_size));
    for (size_t block = 0; block < BLOCKS; block++) {
        entries->keys.blocks[block] = attention->keys + slots[block] * key_bytes;
        entries->values.blocks[block] = entries->stored_values[block] =
            attention->values + slots[block] * value_bytes;
    }
    find_slots(attention, which, entries->start + CHUNK, range, slots);
    for (size_t block = 0; block < BLOCKS; block++)
        entries->next_keys[block] = attention->keys + slots[block] * key_bytes;
    entries->keys.ahead = attention->values_are_keys ? entries->next_keys : entries->stored_values;
    entries->values.ahead = attention->values_are_keys ? entries->values.blocks : entries->next_keys;
    entries->keys.widener = tn__widener(attention->key_type, true);
    entries->values.widener = attention->values_are_keys ? NULL : tn__widener(attention->value_type, false);

    span here = {most(range.first, entries->start) - entries->start, least(range.end - entries->start, CHUNK)};
    for (int i = 0; i < 2 && (which->token_count * attention->group > TILE || attention->values_are_keys); i++) {
        side *own = i ? &entries->values : &entries->keys;
        if (own->widener) {
            widen(own, here, own->blocks);
            own->widener = NULL, own->ahead = own->blocks;
        }
    }
    if (attention->values_are_keys)
        memcpy(entries->values.blocks, entries->keys.blocks, sizeof entries->keys.blocks);
}

/* Among the rows of [tokens * query heads][head size]. */
static size_t row_of(const tn__attention *attention, const tn__queries *which, size_t query) {
    size_t group = attention->group;
    return ((which->first_token + query / group) * attention->cache_head_count + which->cache_head) * group +
           query % group;
}

/* A sink is a part whose sums are zero. Without one, the first merge makes the total nothing too. */
static share begin_merging(const tn__attention *attention, size_t row, float *sums) {
    memset(sums, 0, padded(attention->value_size) * sizeof *sums);
    return (share){
        attention->sinks ? attention->sinks[row % (attention->cache_head_count * attention->group)] : -INFINITY, 1};
}

static void end_merging(const tn__attention *attention, size_t row, const float *sums, share merged) {
    size_t size = attention->value_size;
    for (size_t i = 0; i < size; i += LANES)
        vec_store_some(attention->results + row * size + i, vec_load(sums + i) / merged.total, size - i);
}

size_t tn__attention_chunk(void) {
    return CHUNK;
}

/* Its sums, and then its share in a cache line of its own. */
size_t tn__attention_part_bytes(const tn__attention *attention) {
    return padded(attention->value_size) * sizeof(float) + 64;
}

/* Gives the entries that any of the queries attends to. */
static span load_queries(const tn__attention *attention, const tn__queries *which, const room *work) {
    span all = {SIZE_MAX, 0};
    for (size_t q = 0, size = attention->key_size; q < which->token_count * attention->group; q++) {
        const int32_t *own = attention->spans[which->first_token + q / attention->group];
        const float *from = attention->queries + row_of(attention, which, q) * size;
        float *to = work->queries + q / work->tile_length * TILE * size + q % work->tile_length;
        for (size_t i = 0; i < size; i++)
            to[i * TILE] = from[i] * attention->scale;
        work->spans[q] = (span){(size_t)own[0], (size_t)own[1]};
        all = (span){least(all.first, work->spans[q].first), most(all.end, work->spans[q].end)};
    }
    return all;
}

/* The parts go to `saved`, or without it are merged. */
static void attend_chunks(const tn__attention *attention, const tn__queries *which, const room *work, span range,
                          uint8_t *saved) {
    size_t count = which->token_count * attention->group, width = padded(attention->value_size), slots[BLOCKS];
    chunk entries = {.start = range.first / CHUNK * CHUNK,
                     .keys = {.size = padded(attention->key_size), .wide = work->wide_keys},
                     .values = {.size = width, .wide = work->wide_values}};
    find_slots(attention, which, entries.start, range, slots);
    for (; entries.start < range.end; entries.start += CHUNK) {
        open_chunk(attention, which, range, slots, &entries);
        for (size_t first = 0; first < count; first += work->tile_length) {
            share parts[TILE];
            size_t length = least(count - first, work->tile_length);
            unsigned seen = attend_tile(attention, &entries, work, first, length, parts);
            for (size_t q = 0; q < length; q++) {
                const float *partial = work->partial + q * width;
                if (saved) {
                    memcpy(saved, partial, width * sizeof *partial);
                    memcpy(saved + width * sizeof *partial, &parts[q], sizeof *parts);
                    saved += tn__attention_part_bytes(attention);
                } else if (seen >> q & 1) {
                    merge(&work->shares[first + q], work->sums + (first + q) * width, parts[q], partial, width);
                }
            }
        }
    }
}

void tn__attend(const tn__attention *attention, const tn__queries *which, void *work) {
    size_t count = which->token_count * attention->group, width = padded(attention->value_size);
    room own = divide(attention, count, work);
    for (size_t q = 0; q < count; q++)
        own.shares[q] = begin_merging(attention, row_of(attention, which, q), own.sums + q * width);
    attend_chunks(attention, which, &own, load_queries(attention, which, &own), NULL);
    for (size_t q = 0; q < count; q++)
        end_merging(attention, row_of(attention, which, q), own.sums + q * width, own.shares[q]);
}

void tn__attend_parts(const tn__attention *attention, const tn__queries *which, size_t first_chunk,
                      size_t end_chunk, void *parts, void *work) {
    room own = divide(attention, attention->group, work);
    span all = load_queries(attention, which, &own);
    attend_chunks(attention, which, &own,
                  (span){most(all.first, first_chunk * CHUNK), least(all.end, end_chunk * CHUNK)}, parts);
}

void tn__merge_parts(const tn__attention *attention, size_t row, const void *parts, size_t chunk_count,
                     void *work) {
    size_t width = padded(attention->value_size),
           stride = attention->group * tn__attention_part_bytes(attention) / sizeof(float);
    share merged = begin_merging(attention, row, work);
    for (const float *part = parts; chunk_count--; part += chunk_count ? stride : 0)
        merge(&merged, work, (share){part[width], part[width + 1]}, part, width);
    end_merging(attention, row, work, merged);
}
