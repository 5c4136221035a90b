/* Random bytes seldom leave JSON whole, so for the targets that read it, most changes swap whole values and
 * members. These are found by their look, wherever they lie in the input. */
#include "fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other, size_t other_size,
                                 uint8_t *out, size_t most, unsigned seed);

enum { TRIES = 16, ROOM_TO_GROW = 32 };

/* clang-format off */
static const char *const telling[] = {
    "null", "true", "false", "\"\"", "[]", "{}", "[[]]", "[null]", "[\"\"]", "[{}]", "0", "1", "2", "3", "7", "-1",
    "0.5", "-0.0", "1e-30", "1e30", "1e308", "255", "65536", "2147483647", "2147483648", "-2147483649", "4294967295",
    "4294967296", "9223372036854775807", "-9223372036854775808", "\"\\u0000\"", "\"\\n\"", "\"\\ud83e\\udd99\""};
/* clang-format on */

/* The length of the value or member at the start of `text`, or 0 if it has no end. */
static size_t measure(input text) {
    size_t depth = 0;
    bool quoted = false;
    for (size_t at = 0; at < text.length; at++) {
        char byte = text.data[at];
        if (quoted && byte == '\\')
            at++;
        else if (byte == '"')
            quoted = !quoted;
        else if (!quoted && (byte == '[' || byte == '{'))
            depth++;
        else if (!quoted && (byte == ',' || byte == ']' || byte == '}') && depth == 0)
            return at;
        else if (!quoted && (byte == ']' || byte == '}'))
            depth--;
    }
    return 0;
}

/* What follows one of `leads`, from a random place on. Its length is 0 if none was found. */
static input find(input text, const char *leads, uint64_t *random) {
    for (int attempt = 0; attempt < TRIES && text.length; attempt++) {
        size_t at = next_random(random) % text.length;
        while (at < text.length && !(text.data[at] && strchr(leads, text.data[at])))
            at++;
        size_t length = ++at < text.length ? measure((input){text.data + at, text.length - at}) : 0;
        if (length)
            return (input){text.data + at, length};
    }
    return (input){text.data, 0};
}

/* Writes `text` to `out`, which may be the same, with `with` in place of `part`. 0 if it does not fit. */
static size_t splice(input text, input part, input with, uint8_t *out, size_t most) {
    size_t before = (size_t)(part.data - text.data), after = text.length - before - part.length;
    if (before + with.length + after > most)
        return 0;
    char *kept = copy_of(with);
    memmove(out + before + with.length, part.data + part.length, after);
    memmove(out, text.data, before);
    memcpy(out + before, kept, with.length);
    free(kept);
    return before + with.length + after;
}

/* Gives `text` a value or a member of `donor`. */
static size_t graft(input text, input donor, uint8_t *out, size_t most, uint64_t *random) {
    bool is_member = next_random(random) % 2;
    const char *leads = is_member ? "{," : ":[";
    input part = find(text, leads, random), with = find(donor, leads, random);
    if (!part.length || !with.length)
        return 0;
    if (is_member && with.data[with.length] == ',') {
        part.length = 0;
        with.length++;
    }
    return splice(text, part, with, out, most);
}

static size_t change_inside(input text, input part, uint8_t *out, size_t most) {
    bool is_string = part.length > 2 && *part.data == '"';
    part = (input){part.data + is_string, part.length - 2 * (size_t)is_string};
    uint8_t *changed = malloc(part.length + ROOM_TO_GROW);
    REQUIRE(changed);
    size_t length =
        LLVMFuzzerMutate(memcpy(changed, part.data, part.length), part.length, part.length + ROOM_TO_GROW);
    size_t size = splice(text, part, (input){(char *)changed, length}, out, most);
    free(changed);
    return size;
}

static size_t change_json(uint8_t *data, size_t size, size_t most, uint64_t *random) {
    input text = {(char *)data, size};
    uint32_t way = next_random(random) % 8;
    if (way < 2)
        return graft(text, text, data, most, random);
    input part = find(text, way == 2 ? "{," : way == 3 ? ":[," : ":[", random);
    if (!part.length)
        return 0;
    if (way == 2)
        return part.data[part.length] == ','
                   ? splice(text, (input){part.data, part.length + 1}, (input){"", 0}, data, most)
                   : 0;
    if (way > 5)
        return change_inside(text, part, data, most);
    const char *value = telling[next_random(random) % (sizeof telling / sizeof *telling)];
    return splice(text, part, (input){value, strlen(value)}, data, most);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    uint64_t random = seed;
    size_t changed = target_reads_json() && next_random(&random) % 4 ? change_json(data, size, most, &random) : 0;
    return changed ? changed : LLVMFuzzerMutate(data, size, most);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other, size_t other_size,
                                 uint8_t *out, size_t most, unsigned seed) {
    uint64_t random = seed;
    input text = {(const char *)data, size}, donor = {(const char *)other, other_size};
    return target_reads_json() ? graft(text, donor, out, most, &random) : 0;
}
