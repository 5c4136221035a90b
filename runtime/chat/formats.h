/* The ways in which models write tool calls and reasoning. One description of each serves to parse a call, to make
 * its grammar, and to write it into a prompt. */
#ifndef TENON_CHAT_FORMATS_H
#define TENON_CHAT_FORMATS_H

#include <stdbool.h>

enum { TN__MOST_VARIANTS = 4 };

/* A pattern is text with fields. When it is parsed, its white space stands for any or none.
 *
 *   %n  the tool's name        %j  the arguments as a JSON object
 *   %o  both, in one object    %g  the arguments as Gemma writes an object
 *   %d  the call's number      %y  the arguments as Python's keywords
 *   %i  the call's id          %p  the arguments, each by the pattern `parameter`, which has:
 *   %x  whatever comes before      %k  its key
 *       the next tag               %v  its value, as bare text if it is a string, and else as JSON
 *                                  %s  true or false: whether it is a string
 *
 * The calls of a reply are `start`, `call`, any more of `between` and `call`, and `end`. */
typedef struct tn__call_format {
    const char *name;
    const char *signs[2];    /* a template that holds or writes these uses this format */
    const char *opener;      /* how the calls begin; NULL for bare JSON, which is a call only if it names a tool */
    const char *late_opener; /* a later part of `call`, from which on a model may write it too */
    const char *start, *call, *end;
    const char *between; /* NULL if a reply has only one call */
    const char *parameter;
    const char *arguments_key;               /* for %o */
    const char *filler;                      /* what is written for %x */
    const char *variants[TN__MOST_VARIANTS]; /* of `call`, that are parsed too */
} tn__call_format;

/* With white space, these would end a name in some format. */
#define TN__NOT_IN_NAMES "<>[](){}\"',="
#define TN__GEMMA_QUOTE "<|\"|>"

typedef struct tn__thought_format {
    const char *open, *close;
    /* Where a reply is a series of messages: what follows `close`, what leads to content, and all that is dropped.
     */
    const char *next, *answer;
    const char *dropped[TN__MOST_VARIANTS + 1];
} tn__thought_format;

extern const tn__call_format *const tn__plain_calls;

/* The first whose signs are in one of the texts; else the plain one. */
const tn__call_format *tn__find_call_format(const char *source, const char *sample);

/* `named` says whether the template has it. If not, it is <think>, which many models write untold. */
const tn__thought_format *tn__find_thought_format(const char *source, bool *named);

/* Whether it is a part of any of their texts. */
bool tn__call_format_holds(const tn__call_format *format, const char *spelling);
bool tn__thought_format_holds(const tn__thought_format *format, const char *spelling);

#endif
