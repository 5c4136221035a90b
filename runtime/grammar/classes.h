/* The parts of a pattern that stand for one character. */
#ifndef TENON_GRAMMAR_CLASSES_H
#define TENON_GRAMMAR_CLASSES_H

#include "grammar/rules.h"

typedef struct tn__pattern_reader {
    tn__rules *rules;
    tn__text text; /* UTF-8 */
    size_t at;
    const char *problem; /* the first one */
} tn__pattern_reader;

static inline bool tn__pattern_skip(tn__pattern_reader *reader, const char *expected) {
    bool found = tn__starts_with(tn__slice(reader->text, reader->at, reader->text.length), tn__text_of(expected));
    reader->at += found ? strlen(expected) : 0;
    return found;
}

static inline void tn__pattern_refuse(tn__pattern_reader *reader, const char *problem) {
    reader->problem = reader->problem ? reader->problem : problem;
    reader->at = reader->text.length;
}

/* Reads a character, an escape, a dot or a class in brackets into the empty `ranges`, tidied. `widely` is as for
 * tn__dfa_of_pattern(). */
void tn__read_class(tn__pattern_reader *reader, bool widely, tn__buffer *ranges);

#endif
