#include "grammar/ranges.h"

static int compare_ranges(const void *left, const void *right) {
    const tn__range *a = left, *b = right;
    return (a->first > b->first) - (a->first < b->first);
}

void tn__ranges_tidy(tn__buffer *ranges) {
    tn__range *items = TN__ITEMS(tn__range, *ranges);
    uint32_t count = TN__LENGTH(tn__range, *ranges), kept = 0;
    if (count < 2)
        return;
    qsort(items, count, sizeof *items, compare_ranges);
    for (uint32_t i = 1; i < count; i++) {
        if (items[i].first > items[kept].last + 1)
            items[++kept] = items[i];
        else if (items[i].last > items[kept].last)
            items[kept].last = items[i].last;
    }
    ranges->length = (kept + 1) * sizeof *items;
}

void tn__ranges_invert(tn__buffer *ranges, uint32_t last) {
    tn__ranges_tidy(ranges);
    tn__range *items = TN__ITEMS(tn__range, *ranges);
    uint32_t count = TN__LENGTH(tn__range, *ranges), kept = 0, next = 0;
    for (uint32_t i = 0; i < count; i++) {
        tn__range held = items[i];
        if (held.first > next)
            items[kept++] = (tn__range){next, held.first - 1};
        next = held.last + 1;
    }
    ranges->length = kept * sizeof *items;
    if (next <= last)
        tn__ranges_add(ranges, next, last);
}

bool tn__read_hex(tn__text text, size_t *at, uint32_t count, uint32_t *value) {
    *value = 0;
    for (size_t i = *at; i < *at + count; i++) {
        int digit = i < text.length ? text.data[i] : 0, letter = digit | 0x20;
        if ((digit < '0' || digit > '9') && (letter < 'a' || letter > 'f'))
            return false;
        *value = *value << 4 | (uint32_t)(digit <= '9' ? digit - '0' : letter - 'a' + 10);
    }
    *at += count;
    return true;
}
