/* libnvidia-ml, which finds a quarter of the first card's memory in use, and does not know the others. */
#include "double.h"

int nvmlInit_v2(void) {
    return 0;
}

int nvmlShutdown(void) {
    return 0;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *address, void **card) {
    *card = NULL;
    return strcmp(address, "ffff:01:00.0") != 0;
}

int nvmlDeviceGetMemoryInfo(void *card, unsigned long long total_free_used[3]) {
    (void)card;
    total_free_used[0] = DEVICE_BYTES;
    total_free_used[1] = DEVICE_BYTES / 4 * 3;
    total_free_used[2] = DEVICE_BYTES / 4;
    return 0;
}
