/* sdk-convert decode|encode F16|BF16 OUTPUT: converts standard input, to or from F32. */
#include <stdio.h>
#include <string.h>
#include <tenon/sdk/blocks.h>

enum { CHUNK = 4096 };

int main(int count, char **arguments) {
    FILE *output = count == 4 ? fopen(arguments[3], "wb") : NULL;
    if (!output)
        return 2;
    tn_type type = strcmp(arguments[2], "F16") == 0 ? TN_TYPE_F16 : TN_TYPE_BF16;
    float floats[CHUNK];
    uint16_t halves[CHUNK];
    size_t length;
    if (strcmp(arguments[1], "decode") == 0)
        while ((length = fread(halves, sizeof *halves, CHUNK, stdin))) {
            tn_decoder(type)(halves, floats, length);
            fwrite(floats, sizeof *floats, length, output);
        }
    else
        while ((length = fread(floats, sizeof *floats, CHUNK, stdin))) {
            tn_encoder(type)(floats, halves, length);
            fwrite(halves, sizeof *halves, length, output);
        }
    return fclose(output) != 0;
}
