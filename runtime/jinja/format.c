/* Python's two ways to fill in a string: '%5.2f' % x and '{:5.2f}'.format(x). */
#include <math.h>

#include "jinja/value.h"

enum { MOST_PRECISION = 100 };

typedef struct field {
    j_string fill;
    int align, sign, grouping, type; /* characters, or 0 */
    bool alternate;
    int64_t width, precision; /* the precision is -1 if there is none */
} field;

/* Steps over the next byte and gives it, if it is one of those. */
static int take(j_string text, size_t *at, const char *bytes) {
    return *at < text.length && text.data[*at] && strchr(bytes, text.data[*at]) ? text.data[(*at)++] : 0;
}

static int64_t take_count(j_string text, size_t *at) {
    int64_t count = 0;
    for (int digit; (digit = take(text, at, "0123456789"));)
        count = count > J_MOST_MEMORY ? count : count * 10 + digit - '0';
    return count;
}

static j_string whole_digits(j_run *run, const field *self, uint64_t size) {
    unsigned base = self->type == 'b' ? 2 : self->type == 'o' ? 8 : (self->type | 0x20) == 'x' ? 16 : 10;
    char *digits = tn__j_allocate(run, 64, 1);
    size_t start = 64;
    do
        digits[--start] = (self->type == 'X' ? "0123456789ABCDEF" : "0123456789abcdef")[size % base];
    while (size /= base);
    return tn__j_pad(run, (j_string){digits + start, NULL, 64 - start}, self->precision, j_literal("0"), J_LEFT);
}

static j_string real_digits(j_run *run, const field *self, double size) {
    enum { ROOM = 320 + MOST_PRECISION };
    if (self->precision > MOST_PRECISION)
        tn__j_fail(run, "a precision is past the limit of %d", MOST_PRECISION);
    if (!self->type && self->precision < 0)
        return tn__j_repr(run, j_real(size));
    char format[8], *digits = tn__j_allocate(run, ROOM + 2, 1);
    int type = self->type == '%' ? 'f' : self->type ? self->type : 'g';
    snprintf(format, sizeof format, "%%%s.*%c", self->alternate ? "#" : "", type);
    snprintf(digits, ROOM, format, self->precision < 0 ? 6 : (int)self->precision,
             self->type == '%' ? size * 100 : size);
    const char *ending = self->type == '%' ? "%" : !self->type && !strpbrk(digits, ".en") ? ".0" : "";
    return tn__j_concatenate(run, j_literal(digits), j_literal(ending));
}

static j_string group_digits(j_run *run, j_string digits, int separator) {
    size_t whole = 0;
    j_writer out = {0};
    take_count(digits, &whole);
    for (size_t i = 0; i < digits.length; i++) {
        if (i && i < whole && (whole - i) % 3 == 0)
            tn__j_write_character(run, &out, separator, false);
        tn__j_write(run, &out, j_part(digits, i, i + 1));
    }
    return j_written(&out);
}

/* Gives the digits, and writes what goes before them. */
static j_string number_digits(j_run *run, const field *self, j_value number, j_writer *prefix) {
    bool whole = self->type ? strchr("dboxX", self->type) != NULL : j_is_whole(number);
    if (whole ? !j_is_whole(number) : !j_is_number(number))
        tn__j_refuse(run, whole ? "this format takes an integer" : "this format takes a number", number);
    bool negative = number.kind == J_REAL ? signbit(number.real) && !isnan(number.real) : number.integer < 0;
    j_put(run, prefix, negative ? "-" : self->sign == '+' ? "+" : self->sign == ' ' ? " " : "");
    if (whole && self->alternate && self->type && self->type != 'd')
        j_put(run, prefix, (char[]){'0', (char)self->type, '\0'});
    j_string digits = whole
                          ? whole_digits(run, self, negative ? -(uint64_t)number.integer : (uint64_t)number.integer)
                          : real_digits(run, self, fabs(j_as_real(number)));
    return self->grouping ? group_digits(run, digits, self->grouping) : digits;
}

static void write_field(j_run *run, j_writer *out, const field *self, j_value value) {
    bool is_text = self->type == 's' || (!self->type && !j_is_number(value));
    j_writer prefix = {0};
    j_string body = is_text ? tn__j_need_string(run, value) : number_digits(run, self, value, &prefix);
    if (is_text && self->precision >= 0)
        body = j_part(body, 0, tn__j_offset(run, body, (size_t)self->precision));
    int align = self->align ? self->align : is_text ? '<' : '>';
    int64_t room = self->width - (int64_t)(tn__j_count_characters(run, body) + prefix.length);
    int64_t before = align == '>' ? room : align == '^' ? room / 2 : 0, between = align == '=' ? room : 0;
    tn__j_write_repeated(run, out, self->fill, before);
    tn__j_write(run, out, j_written(&prefix));
    tn__j_write_repeated(run, out, self->fill, between);
    tn__j_write(run, out, body);
    tn__j_write_repeated(run, out, self->fill, room - before - between);
}

static field read_percent_field(j_run *run, j_string format, size_t *at) {
    field self = {.fill = j_literal(" "), .align = '>'};
    bool zeros = false;
    for (int flag; (flag = take(format, at, "-+ 0#"));) {
        self.align = flag == '-' ? '<' : self.align;
        self.sign = flag == '+' || (flag == ' ' && !self.sign) ? flag : self.sign;
        self.alternate |= flag == '#';
        zeros |= flag == '0';
    }
    self.width = take_count(format, at);
    self.precision = take(format, at, ".") ? take_count(format, at) : -1;
    if (!(self.type = take(format, at, "srdiuoxXeEfFgG")))
        tn__j_fail(run, "a %% in '%.*s' begins no known format", J_SHOWN(format));
    if (zeros && self.align == '>' && !strchr("sr", self.type)) {
        self.fill = j_literal("0");
        self.align = '=';
    }
    return self;
}

static void write_percent_field(j_run *run, j_writer *out, field self, j_value value) {
    if (strchr("sr", self.type)) {
        value = j_text(self.type == 'r' ? tn__j_repr(run, value) : tn__j_str(run, value));
        self.type = 's';
    } else if (strchr("diu", self.type)) {
        value = value.kind == J_REAL && fabs(value.real) < 0x1p63 ? j_integer((int64_t)value.real) : value;
        self.type = 'd';
    }
    write_field(run, out, &self, value);
}

j_string tn__j_percent(j_run *run, j_string format, j_value arguments) {
    const j_list *values = arguments.kind == J_TUPLE ? arguments.list : &(j_list){.items = &arguments, .count = 1};
    j_writer out = {0};
    size_t at = 0, used = 0;
    for (size_t sign; (sign = tn__j_find(run, format, at, j_literal("%"))) != J_NOWHERE;) {
        tn__j_write(run, &out, j_part(format, at, sign));
        at = sign + 1;
        if (take(format, &at, "%")) {
            tn__j_write(run, &out, j_part(format, sign, sign + 1));
            continue;
        }
        const j_value *value = used < values->count ? &values->items[used] : NULL;
        if (take(format, &at, "(")) {
            size_t end = tn__j_find(run, format, at, j_literal(")"));
            const j_pair *pair = end == J_NOWHERE || arguments.kind != J_DICT
                                     ? NULL
                                     : tn__j_lookup(run, arguments.dict, j_text(j_part(format, at, end)));
            value = pair ? &pair->value : NULL;
            at = end + 1;
        }
        if (!value)
            tn__j_fail(run, "'%.*s' has a field with no value", J_SHOWN(format));
        used++;
        write_percent_field(run, &out, read_percent_field(run, format, &at), *value);
    }
    bool may_go_unused = arguments.kind == J_DICT || arguments.kind == J_LIST || arguments.kind == J_UNDEFINED;
    if (used < values->count && !may_go_unused)
        tn__j_fail(run, "'%.*s' has fewer fields than values", J_SHOWN(format));
    tn__j_write(run, &out, j_part(format, at, format.length));
    return j_written(&out);
}

static field read_brace_field(j_run *run, j_string spec, bool is_number) {
    field self = {.fill = j_literal(" ")};
    size_t at = 0;
    if (spec.length)
        tn__j_next(spec, &at);
    bool has_fill = (self.align = take(spec, &at, "<>^="));
    if (has_fill) {
        self.fill = j_part(spec, 0, at - 1);
    } else {
        at = 0;
        self.align = take(spec, &at, "<>^=");
    }
    self.sign = take(spec, &at, "+- ");
    self.alternate = take(spec, &at, "#");
    if (take(spec, &at, "0")) {
        self.fill = has_fill ? self.fill : j_literal("0");
        self.align = !self.align && is_number ? '=' : self.align;
    }
    self.width = take_count(spec, &at);
    self.grouping = take(spec, &at, ",_");
    self.precision = take(spec, &at, ".") ? take_count(spec, &at) : -1;
    self.type = take(spec, &at, "sdboxXeEfFgG%");
    if (at < spec.length)
        tn__j_fail(run, "'%.*s' is no known format", J_SHOWN(spec));
    return self;
}

/* A word up to one of `ends`, as an integer if it is all digits. */
static j_value take_key(j_string text, size_t *at, const char *ends) {
    size_t start = *at, digits_end = *at;
    int64_t number = take_count(text, &digits_end);
    while (*at < text.length && !strchr(ends, text.data[*at]))
        ++*at;
    return *at > start && *at == digits_end ? j_integer(number) : j_text(j_part(text, start, *at));
}

static j_value find_argument(j_run *run, j_value key, const j_list *positional, const j_dict *named) {
    const j_pair *pair = tn__j_lookup(run, named, key);
    if (key.kind == J_INTEGER && (size_t)key.integer < positional->count)
        return positional->items[key.integer];
    if (!pair) {
        j_string name = tn__j_str(run, key);
        tn__j_fail(run, "format has no argument for {%.*s}", J_SHOWN(name));
    }
    return pair->value;
}

/* `text` is what follows the argument's name between the braces. */
static void write_brace_field(j_run *run, j_writer *out, j_string text, j_value value) {
    size_t at = 0;
    for (int opener; (opener = take(text, &at, ".["));) {
        value = tn__j_item(run, value, take_key(text, &at, opener == '.' ? ".[!:" : "]"));
        take(text, &at, "]");
    }
    if (take(text, &at, "!"))
        value = j_text(take(text, &at, "sr") == 'r' ? tn__j_repr(run, value) : tn__j_str(run, value));
    take(text, &at, ":");
    field self = read_brace_field(run, j_part(text, at, text.length), j_is_number(value));
    write_field(run, out, &self, at == text.length ? j_text(tn__j_str(run, value)) : value);
}

j_string tn__j_format(j_run *run, j_string format, const j_list *positional, const j_dict *named) {
    j_writer out = {0};
    int64_t used = 0;
    j_spend(run, format.length);
    for (size_t at = 0; at < format.length;) {
        size_t start = at;
        int brace = take(format, &at, "{}");
        if (!brace || take(format, &at, brace == '{' ? "{" : "}")) {
            tn__j_write(run, &out, j_part(format, start, start + 1));
            at += !brace;
            continue;
        }
        size_t end = tn__j_find(run, format, at, j_literal("}"));
        if (brace == '}' || end == J_NOWHERE)
            tn__j_fail(run, "'%.*s' has a single %c", J_SHOWN(format), brace);
        j_value key = take_key(format, &at, ".[!:}");
        key = at == start + 1 ? j_integer(used++) : key;
        write_brace_field(run, &out, j_part(format, at, end), find_argument(run, key, positional, named));
        at = end + 1;
    }
    return j_written(&out);
}
