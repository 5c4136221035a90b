/* Strings as Python treats them: indexed by character, with Unicode's spaces and cases. Marks follow their bytes.
 */
#ifndef TENON_JINJA_TEXT_H
#define TENON_JINJA_TEXT_H

#include "jinja/run.h"

#define J_NOWHERE SIZE_MAX

/* The arguments of "%.*s" for a message. */
#define J_SHOWN(string) (int)((string).length < 80 ? (string).length : 80), (string).data

static inline j_string j_literal(const char *text) {
    return (j_string){text, NULL, strlen(text)};
}

/* By bytes, as all offsets here are. */
static inline j_string j_part(j_string string, size_t start, size_t end) {
    return (j_string){string.data + start, string.marks ? string.marks + start : NULL, end - start};
}

static inline bool j_has_at(j_string string, size_t at, j_string part) {
    return at <= string.length && part.length <= string.length - at &&
           memcmp(string.data + at, part.data, part.length) == 0;
}

static inline bool j_same(j_string left, j_string right) {
    return left.length == right.length && j_has_at(left, 0, right);
}

static inline bool j_is(j_string string, const char *text) {
    return j_same(string, j_literal(text));
}

static inline bool j_is_foreign(j_string string, size_t at) {
    return string.marks && string.marks[at];
}

static inline j_string j_written(const j_writer *writer) {
    return (j_string){writer->data ? writer->data : "", writer->marks, writer->length};
}

void tn__j_write(j_run *run, j_writer *writer, j_string string);
void tn__j_write_marked(j_run *run, j_writer *writer, const char *bytes, size_t count, uint8_t mark);
void tn__j_write_character(j_run *run, j_writer *writer, int32_t code, bool foreign);
void tn__j_write_repeated(j_run *run, j_writer *writer, j_string string, int64_t count);

static inline void j_put(j_run *run, j_writer *writer, const char *text) {
    tn__j_write(run, writer, j_literal(text));
}

/* A loop that adds to one string takes linear time and memory. */
j_string tn__j_concatenate(j_run *run, j_string left, j_string right);

/* Read the character that begins, or ends, at `*at`, and step over it. */
int32_t tn__j_next(j_string string, size_t *at);
int32_t tn__j_previous(j_string string, size_t *at);

size_t tn__j_count_characters(j_run *run, j_string string);

/* Where character `index` begins, or the length if there are too few. */
size_t tn__j_offset(j_run *run, j_string string, size_t index);

/* The first at or after `from`, and the last that ends by `end`; or J_NOWHERE. */
size_t tn__j_find(j_run *run, j_string string, size_t from, j_string part);
size_t tn__j_find_last(j_run *run, j_string string, size_t end, j_string part);

bool tn__j_is_space(int32_t code);
bool tn__j_is_letter(int32_t code);
bool tn__j_is_digit(int32_t code);
bool tn__j_is_number(int32_t code);
bool tn__j_is_printable(int32_t code);

enum { J_LEFT = 1, J_RIGHT = 2, J_BOTH = 3 };

/* Without the `characters`, or white space if that is NULL, at those sides. */
j_string tn__j_strip(j_run *run, j_string string, const j_string *characters, int sides);

/* Filled to `width` characters at those sides. */
j_string tn__j_pad(j_run *run, j_string string, int64_t width, j_string fill, int sides);

/* J_TITLE begins a word after any character that has no case, and J_HEADING only after a space, dash or bracket. */
typedef enum j_case { J_NO_CASE, J_LOWER, J_UPPER, J_SWAPPED, J_CAPITAL, J_TITLE, J_HEADING } j_case;

/* One of the first three. */
j_case tn__j_case_of(int32_t code);
j_string tn__j_change_case(j_run *run, j_string string, j_case wanted);

j_string tn__j_escape_html(j_run *run, j_string string);

#endif
