/* fuzz-replay --target=NAME --fixtures=FOLDER FILE... runs a target on each file, and needs no libFuzzer. It names
 * a file on stderr before running it, and prints how many it ran. */
#include "fuzz.h"

int main(int count, char **arguments) {
    int done = 0;
    LLVMFuzzerInitialize(&count, &arguments);
    for (int i = 1; i < count; i++) {
        if (strncmp(arguments[i], "--", 2) == 0)
            continue;
        fprintf(stderr, "%s\n", arguments[i]);
        input file = read_file(arguments[i]);
        LLVMFuzzerTestOneInput((const uint8_t *)file.data, file.length);
        free((char *)file.data);
        done++;
    }
    printf("%d\n", done);
    return 0;
}
