/* sdk-convert decode|decode-portably|encode TYPE OUTPUT: converts standard input, to or from F32. */
#include <stdio.h>
#include <string.h>
#include <tenon/sdk/blocks.h>

enum { CHUNK = 4096 };

int main(int count, char **arguments) {
    FILE *output = count == 4 ? fopen(arguments[3], "wb") : NULL;
    if (!output)
        return 2;
    tn_type type = 0;
    while (type < 512 && (!tn_decoder(type) || strcmp(tn_type_describe(type).name, arguments[2]) != 0))
        type++;
    size_t block = tn_type_describe(type).block_length, bytes = tn_type_describe(type).block_bytes, length;
    float floats[CHUNK];
    uint8_t room[1 + sizeof floats], *typed = room + 1; /* it needs no alignment */
    tn_decode_fn decode = strcmp(arguments[1], "decode") == 0 ? tn_decoder(type) : tn_portable_decoder(type);
    if (strcmp(arguments[1], "encode") != 0)
        while ((length = fread(typed, bytes, CHUNK / block, stdin))) {
            decode(typed, floats, length * block);
            fwrite(floats, sizeof *floats, length * block, output);
        }
    else
        while ((length = fread(floats, block * sizeof *floats, CHUNK / block, stdin))) {
            tn_encoder(type)(floats, typed, length * block);
            fwrite(typed, bytes, length, output);
        }
    return fclose(output) != 0;
}
