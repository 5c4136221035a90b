#include "jinja/text.h"

#include <utf8proc.h>

/* How many bytes a library call gets through in the time of one step. */
enum { BYTES_A_STEP = 32 };

static void reserve(j_run *run, j_writer *writer, size_t extra) {
    if (extra > J_MOST_TEXT - writer->length)
        J_FAIL_LIMIT(run, "a text is past the limit of %d MiB", J_MOST_TEXT >> 20);
    j_spend(run, extra / BYTES_A_STEP);
    if (writer->data && extra <= writer->capacity - writer->length)
        return;
    size_t capacity = 2 * writer->length + extra + 24;
    capacity = capacity < J_MOST_TEXT ? capacity : J_MOST_TEXT;
    char *data = tn__j_allocate(run, capacity, 2);
    if (writer->data) {
        memcpy(data, writer->data, writer->length);
        memcpy(data + capacity, writer->marks, writer->length);
    }
    *writer = (j_writer){data, (uint8_t *)data + capacity, writer->length, capacity};
}

void tn__j_write_marked(j_run *run, j_writer *writer, const char *bytes, size_t count, uint8_t mark) {
    reserve(run, writer, count);
    memcpy(writer->data + writer->length, bytes, count);
    memset(writer->marks + writer->length, mark, count);
    writer->length += count;
}

void tn__j_write(j_run *run, j_writer *writer, j_string string) {
    tn__j_write_marked(run, writer, string.data, string.length, false);
    if (string.marks)
        memcpy(writer->marks + writer->length - string.length, string.marks, string.length);
}

void tn__j_write_character(j_run *run, j_writer *writer, int32_t code, bool foreign) {
    utf8proc_uint8_t bytes[4];
    size_t count = (size_t)utf8proc_encode_char(utf8proc_codepoint_valid(code) ? code : 0xFFFD, bytes);
    tn__j_write_marked(run, writer, (const char *)bytes, count, foreign);
}

void tn__j_write_repeated(j_run *run, j_writer *writer, j_string string, int64_t count) {
    if (count <= 0 || !string.length)
        return;
    reserve(run, writer, count > J_MOST_TEXT ? (size_t)J_MOST_TEXT + 1 : (size_t)count * string.length);
    j_spend(run, (uint64_t)count / 2);
    while (count--)
        tn__j_write(run, writer, string);
}

j_string tn__j_concatenate(j_run *run, j_string left, j_string right) {
    j_writer sum = {0}, *recent = run->growing;
    size_t found = 0;
    while (found < J_GROWING && (recent[found].data != left.data || recent[found].length != left.length))
        found++;
    if (found < J_GROWING) {
        sum = recent[found];
    } else {
        reserve(run, &sum, left.length + right.length);
        tn__j_write(run, &sum, left);
        found--;
    }
    tn__j_write(run, &sum, right);
    if (sum.length >= 128) {
        memmove(recent + 1, recent, found * sizeof *recent);
        recent[0] = sum;
    }
    return j_written(&sum);
}

int32_t tn__j_next(j_string string, size_t *at) {
    const utf8proc_uint8_t *bytes = (const utf8proc_uint8_t *)string.data + *at;
    int32_t code = *bytes;
    utf8proc_ssize_t count =
        code < 0x80 ? 1 : utf8proc_iterate(bytes, (utf8proc_ssize_t)(string.length - *at), &code);
    *at += count > 0 ? (size_t)count : 1;
    return count > 0 ? code : 0xFFFD;
}

static bool continues(char byte) {
    return (byte & 0xC0) == 0x80;
}

int32_t tn__j_previous(j_string string, size_t *at) {
    while (--*at > 0 && continues(string.data[*at]))
        continue;
    size_t start = *at;
    return tn__j_next(string, &start);
}

size_t tn__j_count_characters(j_run *run, j_string string) {
    size_t count = 0;
    j_spend(run, string.length / BYTES_A_STEP);
    for (size_t i = 0; i < string.length; i++)
        count += !continues(string.data[i]);
    return count;
}

size_t tn__j_offset(j_run *run, j_string string, size_t index) {
    size_t at = 0;
    while (at < string.length && (continues(string.data[at]) || index--))
        at++;
    j_spend(run, at / BYTES_A_STEP);
    return at;
}

size_t tn__j_find(j_run *run, j_string string, size_t from, j_string part) {
    const char *found = memmem(string.data + from, string.length - from, part.data, part.length);
    size_t at = found ? (size_t)(found - string.data) : string.length;
    j_spend(run, 1 + (at - from + part.length) / BYTES_A_STEP);
    return found ? at : J_NOWHERE;
}

size_t tn__j_find_last(j_run *run, j_string string, size_t end, j_string part) {
    for (size_t after = end + 1; after-- > part.length;) {
        j_spend(run, 1 + part.length / BYTES_A_STEP);
        if (j_has_at(string, after - part.length, part))
            return after - part.length;
    }
    return J_NOWHERE;
}

static bool in_categories(int32_t code, utf8proc_category_t first, utf8proc_category_t last) {
    utf8proc_category_t category = utf8proc_category(code);
    return category >= first && category <= last;
}

bool tn__j_is_space(int32_t code) {
    if (code < 0x80)
        return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ');
    return code == 0x85 || in_categories(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool tn__j_is_letter(int32_t code) {
    return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}

bool tn__j_is_digit(int32_t code) {
    return utf8proc_category(code) == UTF8PROC_CATEGORY_ND;
}

bool tn__j_is_number(int32_t code) {
    return in_categories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool tn__j_is_printable(int32_t code) {
    return code == ' ' || in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

j_string tn__j_strip(j_run *run, j_string string, const j_string *characters, int sides) {
    size_t start = 0, end = string.length;
    for (size_t next = start; (sides & J_LEFT) && start < end; start = next) {
        int32_t code = tn__j_next(string, &next);
        if (characters ? tn__j_find(run, *characters, 0, j_part(string, start, next)) == J_NOWHERE
                       : !tn__j_is_space(code))
            break;
    }
    for (size_t next = end; (sides & J_RIGHT) && start < end; end = next) {
        int32_t code = tn__j_previous(string, &next);
        if (characters ? tn__j_find(run, *characters, 0, j_part(string, next, end)) == J_NOWHERE
                       : !tn__j_is_space(code))
            break;
    }
    j_spend(run, (start + string.length - end) / 4);
    return j_part(string, start, end);
}

j_string tn__j_pad(j_run *run, j_string string, int64_t width, j_string fill, int sides) {
    int64_t length = (int64_t)tn__j_count_characters(run, string), room = width > length ? width - length : 0;
    int64_t before = sides == J_BOTH ? room / 2 + (room & width & 1) : sides == J_LEFT ? room : 0;
    j_writer out = {0};
    tn__j_write_repeated(run, &out, fill, before);
    tn__j_write(run, &out, string);
    tn__j_write_repeated(run, &out, fill, room - before);
    return j_written(&out);
}

j_case tn__j_case_of(int32_t code) {
    utf8proc_category_t category = utf8proc_category(code);
    if (category == UTF8PROC_CATEGORY_LU || utf8proc_tolower(code) != code)
        return J_UPPER;
    return category == UTF8PROC_CATEGORY_LL || utf8proc_toupper(code) != code ? J_LOWER : J_NO_CASE;
}

/* A small letter that folds to several, as ß does, has those as its capitals. */
static void write_capital(j_run *run, j_writer *out, int32_t code, bool as_title, bool foreign) {
    int32_t folded[4];
    utf8proc_ssize_t count = 0;
    if (code >= 0x80 && tn__j_case_of(code) == J_LOWER)
        count = utf8proc_decompose_char(code, folded, 4, UTF8PROC_CASEFOLD, NULL);
    if (count < 2 || count > 4) {
        folded[0] = code;
        count = 1;
    }
    for (utf8proc_ssize_t i = 0; i < count; i++) {
        int32_t capital = !as_title ? utf8proc_toupper(folded[i]) : i ? folded[i] : utf8proc_totitle(folded[i]);
        tn__j_write_character(run, out, capital, foreign);
    }
}

static void write_small(j_run *run, j_writer *out, int32_t code, bool ends_word, bool foreign) {
    enum { DOTTED_I = 0x130, DOT_ABOVE = 0x307, SIGMA = 0x3A3, FINAL_SIGMA = 0x3C2 };
    tn__j_write_character(run, out, code == SIGMA && ends_word ? FINAL_SIGMA : utf8proc_tolower(code), foreign);
    if (code == DOTTED_I)
        tn__j_write_character(run, out, DOT_ABOVE, foreign);
}

static bool is_raised(j_case wanted, int32_t code, int32_t before) {
    switch (wanted) {
    case J_SWAPPED:
        return tn__j_case_of(code) == J_LOWER;
    case J_CAPITAL:
        return before < 0;
    case J_TITLE:
        return before < 0 || !tn__j_case_of(before);
    case J_HEADING:
        return before < 0 || tn__j_is_space(before) || (before && before < 0x80 && strchr("-({[<", before));
    default:
        return wanted == J_UPPER;
    }
}

j_string tn__j_change_case(j_run *run, j_string string, j_case wanted) {
    j_writer out = {0};
    j_spend(run, string.length);
    reserve(run, &out, string.length);
    int32_t before = -1;
    for (size_t at = 0; at < string.length;) {
        bool foreign = j_is_foreign(string, at);
        int32_t code = tn__j_next(string, &at);
        size_t ahead = at;
        if (is_raised(wanted, code, before))
            write_capital(run, &out, code, wanted == J_CAPITAL || wanted == J_TITLE, foreign);
        else
            write_small(run, &out, code,
                        code >= 0x80 && before >= 0 && tn__j_case_of(before) &&
                            (at == string.length || !tn__j_case_of(tn__j_next(string, &ahead))),
                        foreign);
        before = code;
    }
    return j_written(&out);
}

j_string tn__j_escape_html(j_run *run, j_string string) {
    static const char special[] = "&<>'\"";
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
    j_writer out = {0};
    j_spend(run, string.length / 2);
    for (size_t at = 0; at < string.length; at++) {
        const char *found = memchr(special, string.data[at], sizeof special - 1);
        const char *bytes = found ? entities[found - special] : string.data + at;
        tn__j_write_marked(run, &out, bytes, found ? strlen(bytes) : 1, j_is_foreign(string, at));
    }
    return j_written(&out);
}
