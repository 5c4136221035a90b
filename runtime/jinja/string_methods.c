#include "jinja/call.h"

static int64_t optional_count(j_run *run, j_value count) {
    return tn__j_need_integer(run, j_or(count, j_integer(-1)));
}

static j_value change_case(j_run *run, const j_call *call) {
    return j_text_like(call->self, tn__j_change_case(run, call->self.string, (j_case)call->variant));
}

static j_value strip(j_run *run, const j_call *call) {
    bool given = j_is_given(call->at[0]);
    j_string characters = given ? tn__j_need_string(run, call->at[0]) : j_literal("");
    return j_text_like(call->self, tn__j_strip(run, call->self.string, given ? &characters : NULL, call->variant));
}

/* Gives the part between the optional `start` and `end`, or false if it would begin past its end. */
static bool narrow(j_run *run, const j_call *call, j_string *part) {
    *part = call->self.string;
    if (!j_is_given(call->at[1]) && !j_is_given(call->at[2]))
        return true;
    *part = tn__j_slice(run, call->self, call->at[1], call->at[2], j_none()).string;
    j_value before_end = tn__j_slice(run, call->self, j_none(), call->at[2], j_none());
    int64_t start = j_is_given(call->at[1]) ? call->at[1].integer : 0;
    return (start < 0 ? start + (int64_t)tn__j_length(run, call->self) : start) <=
           (int64_t)tn__j_length(run, before_end);
}

static bool has_at_side(j_run *run, j_string string, j_string part, int side) {
    j_spend(run, part.length / 64);
    return part.length <= string.length && j_has_at(string, side == J_LEFT ? 0 : string.length - part.length, part);
}

static j_value has_affix(j_run *run, const j_call *call) {
    j_value affix = call->at[0];
    const j_list *affixes = affix.kind == J_TUPLE ? affix.list : &(j_list){.items = &affix, .count = 1};
    j_string part;
    bool inside = narrow(run, call, &part);
    j_spend(run, affixes->count);
    for (size_t i = 0; i < affixes->count; i++)
        if (has_at_side(run, part, tn__j_need_string(run, affixes->items[i]), call->variant) && inside)
            return j_boolean(true);
    return j_boolean(false);
}

static j_value remove_affix(j_run *run, const j_call *call) {
    j_string string = call->self.string, affix = tn__j_need_string(run, call->at[0]);
    if (!has_at_side(run, string, affix, call->variant))
        return call->self;
    size_t start = call->variant == J_LEFT ? affix.length : 0;
    return j_text_like(call->self, j_part(string, start, start + string.length - affix.length));
}

static size_t find_from_side(j_run *run, j_string string, j_string part, int side) {
    return side & J_LEFT ? tn__j_find(run, string, 0, part) : tn__j_find_last(run, string, string.length, part);
}

enum { MUST_FIND = 4 };

static j_value find(j_run *run, const j_call *call) {
    j_string part, wanted = tn__j_need_string(run, call->at[0]);
    size_t at = narrow(run, call, &part) ? find_from_side(run, part, wanted, call->variant) : J_NOWHERE;
    if (at == J_NOWHERE && (call->variant & MUST_FIND))
        tn__j_fail(run, "'%.*s' is not in the string", J_SHOWN(wanted));
    if (at == J_NOWHERE)
        return j_integer(-1);
    j_string before = j_part(call->self.string, 0, (size_t)(part.data - call->self.string.data) + at);
    return j_integer((int64_t)tn__j_count_characters(run, before));
}

static j_value count_parts(j_run *run, const j_call *call) {
    j_string part, wanted = tn__j_need_string(run, call->at[0]);
    if (!narrow(run, call, &part))
        return j_integer(0);
    if (!wanted.length)
        return j_integer((int64_t)tn__j_count_characters(run, part) + 1);
    int64_t count = 0;
    for (size_t at = 0; (at = tn__j_find(run, part, at, wanted)) != J_NOWHERE; at += wanted.length)
        count++;
    return j_integer(count);
}

j_string tn__j_replace(j_run *run, j_string string, j_string old, j_string replacement, int64_t count) {
    j_writer out = {0};
    size_t copied = 0;
    for (size_t from = 0, at; count != 0 && (at = tn__j_find(run, string, from, old)) != J_NOWHERE;
         count -= count > 0) {
        tn__j_write(run, &out, j_part(string, copied, at));
        tn__j_write(run, &out, replacement);
        from = copied = at + old.length;
        if (from == string.length)
            break;
        if (!old.length)
            tn__j_next(string, &from);
    }
    if (!out.data)
        return string;
    tn__j_write(run, &out, j_part(string, copied, string.length));
    return j_written(&out);
}

static j_value replace(j_run *run, const j_call *call) {
    j_string old = tn__j_need_string(run, call->at[0]), replacement = tn__j_need_string(run, call->at[1]);
    if (call->self.safe && !call->at[1].safe)
        replacement = tn__j_escape_html(run, replacement);
    return j_text_like(call->self,
                       tn__j_replace(run, call->self.string, old, replacement, optional_count(run, call->at[2])));
}

/* Where the first space from that side begins, and its length. */
static size_t find_space(j_run *run, j_string string, int side, size_t *length) {
    for (size_t at = side == J_LEFT ? 0 : string.length; side == J_LEFT ? at < string.length : at > 0;) {
        size_t before = at;
        j_spend(run, 1);
        if (tn__j_is_space(side == J_LEFT ? tn__j_next(string, &at) : tn__j_previous(string, &at))) {
            *length = side == J_LEFT ? at - before : before - at;
            return side == J_LEFT ? before : at;
        }
    }
    return J_NOWHERE;
}

static j_string need_separator(j_run *run, j_value given) {
    j_string separator = tn__j_need_string(run, given);
    if (!separator.length)
        tn__j_fail(run, "the separator is empty");
    return separator;
}

static j_value split(j_run *run, const j_call *call) {
    bool by_spaces = !j_is_given(call->at[0]);
    int side = call->variant;
    j_string rest = call->self.string, separator = by_spaces ? j_literal("") : need_separator(run, call->at[0]);
    j_value parts = tn__j_new_list(run, J_LIST, 0);
    for (int64_t left = optional_count(run, call->at[1]);; left -= left > 0) {
        size_t length = separator.length, at = J_NOWHERE;
        rest = by_spaces ? tn__j_strip(run, rest, NULL, side) : rest;
        if (left != 0)
            at = by_spaces ? find_space(run, rest, side, &length) : find_from_side(run, rest, separator, side);
        if (at == J_NOWHERE)
            break;
        j_string before = j_part(rest, 0, at), after = j_part(rest, at + length, rest.length);
        tn__j_push(run, parts.list, j_text_like(call->self, side == J_LEFT ? before : after));
        rest = side == J_LEFT ? after : before;
    }
    if (rest.length || !by_spaces)
        tn__j_push(run, parts.list, j_text_like(call->self, rest));
    return side == J_LEFT ? parts : tn__j_slice(run, parts, j_none(), j_none(), j_integer(-1));
}

static j_value partition(j_run *run, const j_call *call) {
    j_string string = call->self.string, separator = need_separator(run, call->at[0]);
    size_t start = find_from_side(run, string, separator, call->variant), end = start + separator.length;
    if (start == J_NOWHERE)
        start = end = call->variant == J_LEFT ? string.length : 0;
    j_value parts = tn__j_new_pair(run, j_text(j_part(string, 0, start)), j_text(j_part(string, start, end)));
    tn__j_push(run, parts.list, j_text(j_part(string, end, string.length)));
    return parts;
}

static bool ends_line(int32_t code) {
    return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 || code == 0x2028 ||
           code == 0x2029;
}

j_value tn__j_split_lines(j_run *run, j_string string, bool keep_ends) {
    j_value lines = tn__j_new_list(run, J_LIST, 0);
    size_t start = 0;
    j_spend(run, string.length / 4);
    for (size_t at = 0, next = 0; at < string.length; at = next) {
        if (!ends_line(tn__j_next(string, &next)))
            continue;
        next += j_has_at(string, at, j_literal("\r\n"));
        tn__j_push(run, lines.list, j_text(j_part(string, start, keep_ends ? next : at)));
        start = next;
    }
    if (start < string.length)
        tn__j_push(run, lines.list, j_text(j_part(string, start, string.length)));
    return lines;
}

static j_value split_lines(j_run *run, const j_call *call) {
    return tn__j_split_lines(run, call->self.string, tn__j_truth(call->at[0]));
}

static j_value join(j_run *run, const j_call *call) {
    const j_list *items = tn__j_items(run, call->at[0]);
    j_writer out = {0};
    j_spend(run, items->count);
    for (size_t i = 0; i < items->count; i++) {
        tn__j_write(run, &out, i ? call->self.string : j_literal(""));
        tn__j_write(run, &out, tn__j_need_string(run, items->items[i]));
    }
    return j_text(j_written(&out));
}

static j_value pad(j_run *run, const j_call *call) {
    j_string fill = tn__j_need_string(run, j_or(call->at[1], j_text(j_literal(" "))));
    if (tn__j_count_characters(run, fill) != 1)
        tn__j_fail(run, "a string is filled with one character, not with '%.*s'", J_SHOWN(fill));
    return j_text(tn__j_pad(run, call->self.string, tn__j_need_integer(run, call->at[0]), fill, call->variant));
}

static j_value fill_with_zeros(j_run *run, const j_call *call) {
    j_string string = call->self.string;
    int64_t width = tn__j_need_integer(run, call->at[0]);
    size_t sign = j_has_at(string, 0, j_literal("-")) || j_has_at(string, 0, j_literal("+"));
    j_string digits = j_part(string, sign, string.length);
    digits = tn__j_pad(run, digits, width > 0 ? width - (int64_t)sign : 0, j_literal("0"), J_LEFT);
    return j_text(tn__j_concatenate(run, j_part(string, 0, sign), digits));
}

static j_value format(j_run *run, const j_call *call) {
    return j_text(tn__j_format(run, call->self.string, &call->given->positional, &call->given->named));
}

enum { LETTERS = 1, DIGITS = 2, NUMBERS = 4, SPACES = 8, ASCII = 16, PRINTABLE = 32 };

static j_value is_made_of(j_run *run, const j_call *call) {
    j_string string = call->self.string;
    for (size_t at = 0; at < string.length;) {
        int32_t code = tn__j_next(string, &at);
        j_spend(run, 1);
        int classes = tn__j_is_letter(code) * LETTERS | tn__j_is_digit(code) * DIGITS |
                      tn__j_is_number(code) * NUMBERS | tn__j_is_space(code) * SPACES | (code < 0x80) * ASCII |
                      tn__j_is_printable(code) * PRINTABLE;
        if (!(classes & call->variant))
            return j_boolean(false);
    }
    return j_boolean(string.length || call->variant >= ASCII);
}

bool tn__j_is_in_case(j_run *run, j_string string, j_case wanted) {
    bool found = false;
    j_case before = J_NO_CASE;
    for (size_t at = 0; at < string.length;) {
        j_case held = tn__j_case_of(tn__j_next(string, &at));
        j_spend(run, 1);
        if (held && held != (wanted != J_TITLE ? wanted : before ? J_LOWER : J_UPPER))
            return false;
        found |= held != J_NO_CASE;
        before = held;
    }
    return found;
}

static j_value is_in_case(j_run *run, const j_call *call) {
    return j_boolean(tn__j_is_in_case(run, call->self.string, (j_case)call->variant));
}

const j_function tn__j_string_methods[] = {
    {"capitalize", "", change_case, J_CAPITAL},
    {"casefold", "", change_case, J_LOWER},
    {"center", "width fillchar?", pad, J_BOTH},
    {"count", "sub start? end?", count_parts, 0},
    {"endswith", "suffix start? end?", has_affix, J_RIGHT},
    {"find", "sub start? end?", find, J_LEFT},
    {"format", NULL, format, 0},
    {"index", "sub start? end?", find, J_LEFT | MUST_FIND},
    {"isalnum", "", is_made_of, LETTERS | NUMBERS},
    {"isalpha", "", is_made_of, LETTERS},
    {"isascii", "", is_made_of, ASCII},
    {"isdecimal", "", is_made_of, DIGITS},
    {"isdigit", "", is_made_of, DIGITS},
    {"islower", "", is_in_case, J_LOWER},
    {"isnumeric", "", is_made_of, NUMBERS},
    {"isprintable", "", is_made_of, PRINTABLE},
    {"isspace", "", is_made_of, SPACES},
    {"istitle", "", is_in_case, J_TITLE},
    {"isupper", "", is_in_case, J_UPPER},
    {"join", "iterable", join, 0},
    {"ljust", "width fillchar?", pad, J_RIGHT},
    {"lower", "", change_case, J_LOWER},
    {"lstrip", "chars?", strip, J_LEFT},
    {"partition", "sep", partition, J_LEFT},
    {"removeprefix", "prefix", remove_affix, J_LEFT},
    {"removesuffix", "suffix", remove_affix, J_RIGHT},
    {"replace", "old new count?", replace, 0},
    {"rfind", "sub start? end?", find, J_RIGHT},
    {"rindex", "sub start? end?", find, J_RIGHT | MUST_FIND},
    {"rjust", "width fillchar?", pad, J_LEFT},
    {"rpartition", "sep", partition, J_RIGHT},
    {"rsplit", "sep? maxsplit?", split, J_RIGHT},
    {"rstrip", "chars?", strip, J_RIGHT},
    {"split", "sep? maxsplit?", split, J_LEFT},
    {"splitlines", "keepends?", split_lines, 0},
    {"startswith", "prefix start? end?", has_affix, J_LEFT},
    {"strip", "chars?", strip, J_BOTH},
    {"swapcase", "", change_case, J_SWAPPED},
    {"title", "", change_case, J_TITLE},
    {"upper", "", change_case, J_UPPER},
    {"zfill", "width", fill_with_zeros, 0},
    {0},
};
