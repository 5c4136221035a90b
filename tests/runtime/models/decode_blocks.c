/* Decodes the blocks on standard input, and prints each value exactly: decode-blocks TYPE_NUMBER */
#include <stdio.h>
#include <stdlib.h>
#include <tenon/sdk/blocks.h>

enum { MOST_VALUES = 4096 };

int main(int count, char **arguments) {
    static uint8_t stored[1 + MOST_VALUES * sizeof(float)];
    static float values[MOST_VALUES];
    tn_type type = count == 2 ? (tn_type)strtoul(arguments[1], NULL, 10) : TN_VENDOR_FIRST;
    tn_decode_fn decode = tn_decoder(type);
    if (!decode)
        return 2;
    /* At an odd address, since a decoder may assume no alignment. */
    tn_type_info info = tn_type_describe(type);
    size_t length = fread(stored + 1, info.block_bytes, MOST_VALUES / info.block_length, stdin) * info.block_length;
    decode(stored + 1, values, length);
    for (size_t i = 0; i < length; i++)
        printf("%a\n", (double)values[i]);
    return 0;
}
