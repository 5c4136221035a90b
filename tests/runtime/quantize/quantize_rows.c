/* quantize-rows TYPE PIECE WIDTH OUTPUT: quantises the floats on standard input, PIECE of them a call, and writes
 * what the blocks decode to. The first WIDTH floats, which may be none, are the weights of a norm. Exits with 1 if
 * the rest are refused, and with 3 if the portable code writes other bytes. */
#include <stdlib.h>

#include "quantize/quantize.h"
#include "quantize/quantizers.h"

int main(int count, char **arguments) {
    FILE *output = count == 5 ? fopen(arguments[4], "wb") : NULL;
    if (!output)
        return 2;
    tn_type type = 0;
    while (type < 256 && (!tn__can_quantize(type) || strcmp(tn_type_describe(type).name, arguments[1]) != 0))
        type++;
    size_t piece = strtoul(arguments[2], NULL, 10), bytes = tn_type_bytes(type, piece), length;
    static float norm[1024];
    size_t width = fread(norm, sizeof *norm, strtoul(arguments[3], NULL, 10), stdin);
    tn__importance importance = tn__weigh_columns(norm, width);
    float *floats = malloc(piece * sizeof *floats);
    uint8_t *blocks = malloc(bytes), *portable = malloc(bytes);
    int status = floats && blocks && portable ? 0 : 2;
    while (status == 0 && (length = fread(floats, sizeof *floats, piece, stdin))) {
        tn_error error;
        if (tn__quantize_rows(type, floats, blocks, length, importance, &error) != TN_OK) {
            puts(error.message);
            status = 1;
        } else if (tn__portable_quantizer(type)->run(floats, portable, length, importance) != length ||
                   memcmp(blocks, portable, tn_type_bytes(type, length)) != 0) {
            status = 3;
        } else {
            tn__dequantize(type, blocks, floats, length);
            fwrite(floats, sizeof *floats, length, output);
        }
    }
    free(floats);
    free(blocks);
    free(portable);
    return fclose(output) != 0 ? 2 : status;
}
