/* What the tiled products share. A tile has TILE_ROWS slots for rows, in pairs: two neighbours, or if it is gated a
 * row of each weight. The depth goes by in slices of two units, and thread 2s + u fetches unit u of slot s. */

struct tile_of_product {
    uint index, columns, product, first_row, expert;
    product_shape shape;
    bool is_here; /* the expert exists */
};

FUNCTION uint count_choices() {
    return COUNT(arguments.tokens) * arguments.choice_count;
}

FUNCTION uint count_tiles(uint length) {
    return WORD_OR(PRODUCT_ROUTES, 0, divide_up(count_choices(), length));
}

/* Neighbouring items share their rows, which they then find in the cache. */
FUNCTION tile_of_product find_tile(uint item, uint tile_count, uint length) {
    uint index = item % tile_count, within = item / tile_count, p = 0;
    while (p + 1 < arguments.product_count && within >= arguments.shapes[p + 1].first_item)
        p++;
    product_shape shape = arguments.shapes[p];
    uint first_row = (within - shape.first_item) * (TILE_ROWS >> arguments.gated);
    uint expert = WORD_OR(PRODUCT_ROUTES, 1 + index * (length + 1), 0);
    return tile_of_product(index, length, p, first_row, expert, shape, expert < arguments.expert_count);
}

/* It may be past the last. */
FUNCTION uint choice_of(tile_of_product tile, uint column) {
    return WORD_OR(PRODUCT_ROUTES, 2 + tile.index * (tile.columns + 1) + column, tile.index * tile.columns + column);
}

FUNCTION address prepared_row(uint choice) {
    uint row = choice < count_choices() ? choice / arguments.choices_to_a_row : 0;
    return ADDRESS(PRODUCT_X) + ulong(row) * arguments.depth * 4;
}

FUNCTION address weight_row(tile_of_product tile, uint slot) {
    ulong row = ulong(tile.is_here ? tile.expert : 0) * tile.shape.rows +
                min(tile.first_row + (slot >> arguments.gated), tile.shape.rows - 1);
    return ADDRESS(PRODUCT_WEIGHT + (tile.product + (slot & arguments.gated)) * PRODUCT_PLACES) +
           row * weight_row_bytes(fixed_TYPE, arguments.depth);
}

FUNCTION uint count_slices(tile_of_product tile) {
    return tile.is_here ? divide_up(arguments.depth, TILE_SLICE) : 0;
}

/* A unit on its way to shared memory. Types without units are already four octets of F16s. */
struct pending_unit {
    fetched_unit fetched;
    uvec4 octets[4];
};

/* Past the depth there are zeros. */
FUNCTION pending_unit fetch_pending(address row, uint unit) {
    pending_unit found = {{uvec4(0), uvec4(0), uvec4(0)}, {uvec4(0), uvec4(0), uvec4(0), uvec4(0)}};
    if (has_units(fixed_TYPE) && unit * 32 < arguments.depth)
        found.fetched = fetch_unit(fixed_TYPE, row, arguments.depth, unit);
#ifndef DOTS
    UNROLL for (uint i = 0; i < 4; i++) {
        if (!has_units(fixed_TYPE) && unit * 32 + 8 * i < arguments.depth)
            found.octets[i] = load_halves(fixed_TYPE, row, arguments.depth, unit * 32 + 8 * i);
    }
#endif
    return found;
}

#ifndef DOTS

FUNCTION uvec4 pending_octet(pending_unit pending, uint unit, uint i) {
    return has_units(fixed_TYPE) ? halves_of(decode_run(fixed_TYPE, pending.fetched, unit, i / 2), i % 2)
                                 : pending.octets[i];
}

/* One of the eight octets of a slice of prepared halves, in the order of the weights'. */
FUNCTION uvec4 fetch_token_octet(address x, uint slice, uint i) {
    uint at = run_at(fixed_TYPE, 2 * slice + i / 4, i / 2 % 2) + i % 2 * 8;
    return at < arguments.depth ? ELEMENT(uvec4, x, at / 8) : uvec4(0);
}

#endif

FUNCTION float add_bias(tile_of_product tile, uint product, uint row, float sum) {
    return sum + bias_of(ADDRESS(PRODUCT_BIAS + product * PRODUCT_PLACES), tile.expert, arguments.expert_count,
                         tile.shape.rows, row);
}

/* Writes what a pair of slots gives for one column. */
FUNCTION void finish_pair(tile_of_product tile, uint pair, uint column, vec2 sums) {
    uint choice = choice_of(tile, column), each = 2 - arguments.gated;
    if (choice >= count_choices())
        return;
#ifndef DOTS
    sums *= ELEMENT(float, prepared_row(choice) + 2 * arguments.depth, 0);
#endif
    ROLLED for (uint i = 0, row = tile.first_row + pair * each; i < each && row < tile.shape.rows; i++, row++) {
        ulong at = ulong(choice) * tile.shape.result_width + row;
        float value = activate(arguments.activation, add_bias(tile, tile.product, row, i == 0 ? sums.x : sums.y));
        if (arguments.gated != 0)
            value *= add_bias(tile, 1, row, sums.y);
        AT(float, PRODUCT_RESULT + tile.product * PRODUCT_PLACES, at) =
            HAS(PRODUCT_RESIDUAL) ? value + AT(float, PRODUCT_RESIDUAL, at) : value;
    }
}
