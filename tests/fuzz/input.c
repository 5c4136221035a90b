#include "fuzz.h"

uint8_t take_byte(input *from) {
    if (!from->length)
        return 0;
    from->length--;
    return (uint8_t)*from->data++;
}

input take_part(input *from) {
    input part = {from->data, strnlen(from->data, from->length)};
    from->data += part.length;
    from->length -= part.length;
    take_byte(from);
    return part;
}

char *copy_of(input part) {
    char *copy = malloc(part.length ? part.length : 1);
    REQUIRE(copy);
    return memcpy(copy, part.data, part.length);
}

uint64_t seed_of(input given) {
    uint64_t seed = 0;
    while (given.length)
        seed = (seed ^ take_byte(&given)) * 0x100000001b3;
    return seed;
}

uint32_t next_random(uint64_t *state) {
    *state = *state * UINT64_C(6364136223846793005) + 1;
    return (uint32_t)(*state >> 33);
}
