/* Moves the heads of a row's blocks behind their bodies, so that every body can be loaded 16 bytes at a time. */

KERNEL(pack_rows, THREADS, pack_arguments) {
    uint type = arguments.type, bytes = block_bytes(type), head_bytes = bytes % 16;
    uint length = uint(row_bytes(type, arguments.depth)), items_each = divide_up(length, THREADS);
    EACH_ITEM(item, arguments.rows * items_each) {
        ulong row = item / items_each;
        uint at = item % items_each * THREADS + THREAD, within = at % bytes;
        if (at >= length)
            continue;
        block_parts to = find_block(type, true, ADDRESS(REPACK_TO) + row * (divide_up(length, 16) * 16),
                                    arguments.depth, at / bytes * block_length(type));
        uint first_bytes = type == GPU_Q6_K ? bytes - head_bytes : head_bytes;
        address part = (within < first_bytes) == (type == GPU_Q6_K) ? to.body : to.head;
        store8(part + (within < first_bytes ? within : within - first_bytes),
               load8(ADDRESS(REPACK_FROM) + row * length + at));
    }
}
