#include "hub/gguf_name.h"

#include <stdlib.h>

enum { PART_DIGITS = 5, MAX_VARIANT_LETTERS = 3 };

static const char digits[] = "0123456789";

/* The length of the type that `text` starts with (Q4_K_M, IQ2_XXS, TQ1_0, BF16, MXFP4_MOE), or 0. */
static size_t type_length(const char *text) {
    static const char *const families[] = {"Q", "IQ", "TQ", "F", "BF", "FP", "MXFP", "NVFP"};
    size_t length = 0;
    for (size_t i = 0; i < sizeof families / sizeof *families && !length; i++) {
        size_t letters = strlen(families[i]);
        if (strncasecmp(text, families[i], letters) == 0 && strspn(text + letters, digits))
            length = letters + strspn(text + letters, digits);
    }
    if (!length || tn__hub_is_alphanumeric(text[length]))
        return 0;
    /* Variants follow after underscores, up to a long word or another type. */
    while (text[length] == '_') {
        const char *word = text + length + 1;
        size_t letters = 0;
        while (tn__hub_is_alphanumeric(word[letters]))
            letters++;
        if (!letters || letters > MAX_VARIANT_LETTERS || type_length(word))
            break;
        length += 1 + letters;
    }
    return length;
}

static void find_quant(tn__hub_gguf_name *name) {
    const char *path = name->path;
    for (size_t at = 0; at < name->stem_length; at++) {
        size_t length = at && tn__hub_is_alphanumeric(path[at - 1]) ? 0 : type_length(path + at);
        if (length && length < sizeof name->quant)
            snprintf(name->quant, sizeof name->quant, "%.*s", (int)length, path + at);
    }
    for (char *at = name->quant; *at; at++)
        if (*at >= 'a' && *at <= 'z')
            *at += 'A' - 'a';
}

static void find_part(tn__hub_gguf_name *name) {
    size_t length = strlen("-00001-of-00003");
    if (name->stem_length < length)
        return;
    const char *part = name->path + name->stem_length - length + 1;
    const char *count = part + strlen("00001-of-");
    if (part[-1] != '-' || strspn(part, digits) != PART_DIGITS || strncmp(part + PART_DIGITS, "-of-", 4) != 0 ||
        strspn(count, digits) != PART_DIGITS || strtoul(count, NULL, 10) == 0)
        return;
    name->part = (unsigned)strtoul(part, NULL, 10);
    name->part_count = (unsigned)strtoul(count, NULL, 10);
    name->stem_length -= length;
}

bool tn__hub_gguf_name_parse(const char *path, tn__hub_gguf_name *name) {
    if (!tn__hub_has_suffix(path, ".gguf"))
        return false;
    *name = (tn__hub_gguf_name){
        .path = path,
        .stem_length = strlen(path) - strlen(".gguf"),
        .part = 1,
        .is_model = !strcasestr(path, "mmproj") && !strcasestr(path, "imatrix"),
    };
    find_part(name);
    find_quant(name);
    return true;
}

void tn__hub_gguf_name_part(const tn__hub_gguf_name *name, unsigned part, char *path) {
    if (name->part_count)
        snprintf(path, PATH_MAX, "%.*s-%05u-of-%05u%s", (int)name->stem_length, name->path, part, name->part_count,
                 strrchr(name->path, '.'));
    else
        snprintf(path, PATH_MAX, "%s", name->path);
}

bool tn__hub_gguf_name_matches(const tn__hub_gguf_name *name, const char *quant) {
    static const char separators[] = "-./ ";
    size_t length = strlen(quant);
    if (type_length(quant) == length)
        return strcasecmp(name->quant, quant) == 0;
    for (const char *at = strcasestr(name->path, quant); at; at = strcasestr(at + 1, quant))
        if ((at == name->path || strchr(separators, at[-1])) && strchr(separators, at[length]))
            return true;
    return false;
}

size_t tn__hub_gguf_name_rank(const tn__hub_gguf_name *name) {
    /* From about four bits upwards, then the unquantised types, and last the rarer and the coarser ones. */
    static const char *const order[] = {
        "Q4_K_M", "Q4_K",   "Q4_K_S", "Q4_0",  "Q4_1",   "Q5_K_M", "Q5_K",   "Q5_K_S",
        "Q5_0",   "Q5_1",   "Q6_K",   "Q8_0",  "F16",    "FP16",   "BF16",   "F32",
        "FP32",   "IQ4_XS", "IQ4_NL", "MXFP4", "Q3_K_L", "Q3_K_M", "Q3_K_S", "Q2_K",
    };
    size_t rank = 0;
    while (rank < sizeof order / sizeof *order && strcmp(order[rank], name->quant) != 0)
        rank++;
    return rank;
}
