/* Numbers. One with bounds is written without an exponent, and compared with them digit by digit. A fraction has at
 * most 15 digits, so it stays on its side of a bound when a reader rounds it to a double. */
#include <math.h>

#include "grammar/schema.h"

enum { WHOLE_DIGITS = 19, EXACT_DIGITS = 15, LONGEST_DECIMAL = 400, COUNTED_DIVISOR = 100 };

/* A number as JSON writes it without an exponent. */
typedef struct decimal {
    char text[LONGEST_DECIMAL];
    bool is_negative;
    uint32_t whole_length, fraction_length;
} decimal;

long double tn__number_of(const json_t *number) {
    return json_is_integer(number) ? (long double)json_integer_value(number) : json_real_value(number);
}

/* With the fewest digits that give the same double. Whatever the locale makes of the point is passed over. */
static void write_fraction(double size, char *to) {
    char scientific[40], digits[20] = "";
    for (int precision = 0; precision < 17; precision++) {
        snprintf(scientific, sizeof scientific, "%.*e", precision, size);
        if (strtod(scientific, NULL) == size)
            break;
    }
    long count = 0;
    const char *at = scientific;
    for (; *at != 'e'; at++)
        if (*at >= '0' && *at <= '9')
            digits[count++] = *at;
    long whole = strtol(at + 1, NULL, 10) + 1;
    for (long i = whole > 0 ? 0 : whole - 1; i < count; i++) {
        if (i == whole)
            *to++ = '.';
        *to++ = i < 0 ? '0' : digits[i];
    }
}

static decimal decimal_of(const json_t *number) {
    double value = json_number_value(number);
    decimal made = {.text = "-", .is_negative = value < 0};
    char *digits = made.text + made.is_negative;
    if (value == floor(value))
        snprintf(digits, LONGEST_DECIMAL - 1, "%.0Lf", fabsl(tn__number_of(number)));
    else
        write_fraction(fabs(value), digits);
    made.whole_length = (uint32_t)strcspn(digits, ".");
    made.fraction_length = digits[made.whole_length] ? (uint32_t)strlen(digits) - made.whole_length - 1 : 0;
    return made;
}

typedef struct bound {
    const json_t *number; /* NULL if there is none */
    bool is_exclusive;
    decimal value;
} bound;

/* Side 0 is the lower. */
static bound find_bound(tn__plain plain, int side) {
    static const char *const names[2][2] = {{"minimum", "exclusiveMinimum"}, {"maximum", "exclusiveMaximum"}};
    bound found = {0};
    for (uint32_t i = 0; i < 2 * plain.count; i++) {
        const json_t *number = json_object_get(plain.schemas[i / 2], names[side][i % 2]);
        bool is_exclusive = i % 2 || json_is_true(json_object_get(plain.schemas[i / 2], names[side][1]));
        long double gain = (tn__number_of(number) - tn__number_of(found.number)) * (side ? -1 : 1);
        if (json_is_number(number) && (!found.number || gain > 0 || (gain == 0 && is_exclusive)))
            found = (bound){number, is_exclusive, decimal_of(number)};
    }
    return found;
}

typedef struct range {
    bound bounds[2];
    uint32_t types;
    uint32_t longest_whole, longest_fraction;
    uint32_t counted; /* the whole digits past these are not counted */
} range;

enum { START, SIGNED, ZERO, WHOLE, POINT, FRACTION };
enum { SMALLER, SAME, LARGER };

typedef struct reading {
    uint32_t phase, is_negative, is_nonzero, has_fraction;
    uint32_t position; /* digits so far in this phase, while that matters */
    uint32_t used;     /* of EXACT_DIGITS */
    uint32_t sizes[2]; /* how its digits so far compare with each bound's */
} reading;

enum { READING_WORDS = sizeof(reading) / sizeof(uint32_t) };

static bool compares(const bound *limit, const reading *now) {
    return limit->number && limit->value.is_negative == now->is_negative;
}

static void compare_digit(const range *self, reading *now, char digit) {
    for (int side = 0; side < 2; side++) {
        const decimal *limit = &self->bounds[side].value;
        const char *digits = limit->text + limit->is_negative;
        if (!compares(&self->bounds[side], now))
            continue;
        char other = '0';
        if (now->phase != FRACTION && now->position >= limit->whole_length)
            now->sizes[side] = LARGER;
        else if (now->phase != FRACTION)
            other = digits[now->position];
        else if (now->position < limit->fraction_length)
            other = digits[limit->whole_length + 1 + now->position];
        if (now->sizes[side] == SAME && digit != other)
            now->sizes[side] = digit < other ? SMALLER : LARGER;
    }
}

static reading end_whole(const range *self, reading now) {
    for (int side = 0; side < 2; side++)
        if (compares(&self->bounds[side], &now) && now.position < self->bounds[side].value.whole_length)
            now.sizes[side] = SMALLER;
    now.position = 0;
    return now;
}

static bool is_within(const range *self, reading now) {
    if (now.phase == START || now.phase == SIGNED || now.phase == POINT || (now.is_negative && !now.is_nonzero) ||
        !(self->types & (now.has_fraction ? TN__IS_FRACTION : TN__IS_INTEGER)))
        return false;
    now = now.phase == FRACTION ? now : end_whole(self, now);
    for (int side = 0; side < 2; side++) {
        const bound *limit = &self->bounds[side];
        uint32_t size = compares(limit, &now) ? now.sizes[side] : LARGER;
        size = size == SAME && now.position < limit->value.fraction_length ? SMALLER : size;
        bool is_above = (size == LARGER) != now.is_negative;
        if (limit->number && (size == SAME ? limit->is_exclusive : is_above == side))
            return false;
    }
    return true;
}

static bool take_digit(const range *self, reading *now, char digit) {
    bool in_fraction = now->phase >= POINT;
    if (now->phase == ZERO || (in_fraction ? now->used == EXACT_DIGITS : now->position == self->longest_whole))
        return false;
    now->phase = in_fraction ? FRACTION : now->phase == WHOLE || digit != '0' ? WHOLE : ZERO;
    compare_digit(self, now, digit);
    now->is_nonzero |= digit != '0';
    now->has_fraction |= in_fraction && digit != '0';
    bool is_free = !now->is_nonzero && (!in_fraction || now->position < self->longest_fraction);
    now->used += !is_free && now->used < EXACT_DIGITS && (self->types & TN__IS_FRACTION);
    now->position += now->position < (in_fraction ? self->longest_fraction : self->counted);
    return true;
}

static void add_edge(tn__dfa_maker *maker, char sign, reading next) {
    uint32_t key[READING_WORDS];
    memcpy(key, &next, sizeof key);
    tn__dfa_edge(maker, (uint8_t)sign, (uint8_t)sign, key, READING_WORDS);
}

static bool expand_range(void *user, tn__dfa_maker *maker, const uint32_t *key, uint32_t length) {
    const range *self = user;
    reading now, next;
    memcpy(&now, key, length * sizeof *key);
    if (now.phase == START)
        add_edge(maker, '-', (reading){.phase = SIGNED, .is_negative = true, .sizes = {SAME, SAME}});
    if ((now.phase == ZERO || now.phase == WHOLE) && (self->types & TN__IS_FRACTION)) {
        next = end_whole(self, now);
        next.phase = POINT;
        add_edge(maker, '.', next);
    }
    for (const char *digit = "0123456789"; *digit; digit++) {
        next = now;
        if (take_digit(self, &next, *digit))
            add_edge(maker, *digit, next);
    }
    return is_within(self, now);
}

/* The number is `units` divided by ten to the power of `scale`. */
typedef struct divisor {
    uint32_t units, scale;
} divisor;

/* A key is the remainder so far, and after the point one more than the digits since. */
static bool expand_multiples(void *user, tn__dfa_maker *maker, const uint32_t *key, uint32_t length) {
    const divisor *self = user;
    tn__dfa_edge(maker, '-', '-', key, length);
    if (!key[1])
        tn__dfa_edge(maker, '.', '.', (uint32_t[]){key[0], 1}, length);
    if (key[1] > self->scale)
        tn__dfa_edge(maker, '0', '0', key, length);
    for (uint32_t digit = 0; key[1] <= self->scale && digit < 10; digit++)
        tn__dfa_edge(maker, '0' + digit, '0' + digit,
                     (uint32_t[]){(10 * key[0] + digit) % self->units, key[1] + !!key[1]}, length);
    uint32_t remainder = key[0];
    for (uint32_t digits = key[1] ? key[1] - 1 : 0; digits < self->scale; digits++)
        remainder = 10 * remainder % self->units;
    return remainder == 0;
}

static tn__dfa multiples_of(tn__rules *rules, const json_t *number) {
    decimal value = decimal_of(number);
    divisor by = {.scale = value.fraction_length};
    for (const char *at = value.text; *at && by.units <= TN__MAX_DFA_STATES; at++)
        by.units = *at == '.' ? by.units : 10 * by.units + (uint32_t)(*at - '0');
    if (!by.units || by.units > TN__MAX_DFA_STATES)
        return (tn__dfa){.problem = "it has too many digits"};
    return tn__dfa_explore(rules, (uint32_t[]){0, 0}, 2, expand_multiples, &by);
}

/* Gives the last schema that had a divisor. */
static const json_t *narrow_to_multiples(tn__schema *self, tn__plain plain, tn__dfa *dfa) {
    const json_t *last = NULL;
    for (uint32_t i = 0; i < 2 * plain.count && !dfa->problem; i++) {
        const json_t *number = json_object_get(plain.schemas[i / 2], i % 2 ? TN__NOT_MULTIPLE : "multipleOf");
        if (number)
            tn__dfa_narrow(self->rules, dfa, multiples_of(self->rules, number), i % 2);
        last = number ? plain.schemas[i / 2] : last;
    }
    return last;
}

static void exclude_values(tn__schema *self, const json_t *values, tn__dfa *dfa) {
    tn__buffer pattern = {0};
    for (size_t i = 0; i < json_array_size(values); i++) {
        if (!json_is_number(json_array_get(values, i)))
            continue;
        decimal value = decimal_of(json_array_get(values, i));
        tn__buffer_append_string(&pattern, pattern.length ? "|^" : "^");
        tn__quote_pattern(&pattern, tn__text_of(value.text));
        tn__buffer_append_string(&pattern, value.fraction_length ? "0*$" : "(\\.0+)?$");
    }
    if (pattern.length)
        tn__dfa_narrow(self->rules, dfa, tn__dfa_of_pattern(self->rules, tn__buffer_text(&pattern), false), true);
    tn__rules_release(self->rules, &pattern);
}

uint32_t tn__given_number_node(tn__schema *self, tn__plain plain, const json_t *value) {
    for (int side = 0; side < 2; side++) {
        bound limit = find_bound(plain, side);
        long double room = (tn__number_of(value) - tn__number_of(limit.number)) * (side ? -1 : 1);
        if (limit.number && (room < 0 || (room == 0 && limit.is_exclusive)))
            return TN__NEVER;
    }
    decimal written = decimal_of(value);
    tn__rules_spend(self->rules, 100);
    tn__dfa dfa = tn__dfa_any(self->rules);
    const json_t *dividing = narrow_to_multiples(self, plain, &dfa);
    if (dfa.problem)
        tn__report(self, TN_ERROR_UNSUPPORTED, dividing, "multipleOf", dfa.problem);
    bool is_multiple = dfa.problem || tn__dfa_accepts(&dfa, tn__text_of(written.text));
    tn__dfa_free(self->rules, &dfa);
    return is_multiple ? tn__mark(self, written.text) : TN__NEVER;
}

static uint32_t free_number_node(tn__schema *self, uint32_t types) {
    tn__rules *rules = self->rules;
    uint32_t digit = tn__bytes(rules, '0', '9', TN__OF_TEXT), minus = tn__mark(self, "-");
    uint32_t whole =
        tn__pair(rules, tn__bytes(rules, '1', '9', TN__OF_TEXT), tn__repeat(rules, digit, 0, WHOLE_DIGITS - 1));
    uint32_t node = tn__pair(rules, tn__repeat(rules, minus, 0, 1), tn__either(rules, tn__mark(self, "0"), whole));
    if (!(types & TN__IS_FRACTION))
        return node;
    uint32_t fraction = tn__pair(rules, tn__mark(self, "."), tn__repeat(rules, digit, 1, WHOLE_DIGITS));
    uint32_t exponent = TN__SEQUENCE(rules, tn__either(rules, tn__mark(self, "e"), tn__mark(self, "E")),
                                     tn__repeat(rules, tn__either(rules, minus, tn__mark(self, "+")), 0, 1),
                                     tn__repeat(rules, digit, 1, 2));
    return TN__SEQUENCE(rules, node, tn__repeat(rules, fraction, 0, 1), tn__repeat(rules, exponent, 0, 1));
}

/* Remainders times lengths are too many states for a large divisor, so there only bounds limit the length. */
static void set_lengths(range *self, bool has_large_divisor) {
    self->longest_whole = WHOLE_DIGITS;
    self->counted = 1;
    for (int side = 0; side < 2; side++) {
        const decimal *limit = &self->bounds[side].value;
        if (limit->is_negative == side && limit->whole_length >= self->longest_whole)
            self->longest_whole = limit->whole_length + 1;
        self->longest_fraction =
            limit->fraction_length > self->longest_fraction ? limit->fraction_length : self->longest_fraction;
        self->counted = limit->whole_length >= self->counted ? limit->whole_length + 1 : self->counted;
    }
    self->counted = has_large_divisor ? self->counted : self->longest_whole;
}

static uint32_t spell_digits(tn__rules *rules, uint32_t first, uint32_t last) {
    return tn__bytes(rules, first, last, TN__OF_TEXT);
}

static tn__dfa range_dfa(tn__schema *self, tn__plain plain, range *wanted) {
    uint32_t key[READING_WORDS];
    memcpy(key, &(reading){.sizes = {SAME, SAME}}, sizeof key);
    tn__dfa dfa = tn__dfa_explore(self->rules, key, READING_WORDS, expand_range, wanted);
    for (uint32_t i = 0; i < plain.count; i++)
        exclude_values(self, json_object_get(plain.schemas[i], TN__NOT_VALUES), &dfa);
    return dfa;
}

uint32_t tn__number_node(tn__schema *self, tn__plain plain, uint32_t types) {
    range wanted = {.bounds = {find_bound(plain, 0), find_bound(plain, 1)}, .types = types};
    bool is_free = !wanted.bounds[0].number && !wanted.bounds[1].number && (types & TN__IS_INTEGER),
         has_large_divisor = false;
    for (uint32_t i = 0; i < plain.count; i++) {
        const json_t *schema = plain.schemas[i], *step = json_object_get(schema, "multipleOf");
        is_free &= !step && !json_object_get(schema, TN__NOT_MULTIPLE) && !json_object_get(schema, TN__NOT_VALUES);
        has_large_divisor |= json_number_value(step) > COUNTED_DIVISOR;
        if (step && json_number_value(step) == floor(json_number_value(step)))
            wanted.types &= ~(uint32_t)TN__IS_FRACTION;
    }
    if (is_free)
        return free_number_node(self, types);
    set_lengths(&wanted, has_large_divisor);
    tn__dfa dfa = range_dfa(self, plain, &wanted);
    if (dfa.problem)
        return tn__rules_fail(self->rules, TN_ERROR_INVALID,
                              "a number's bounds or excluded values are too long: %s", dfa.problem);
    const json_t *dividing = narrow_to_multiples(self, plain, &dfa);
    if (dfa.problem) {
        tn__report(self, TN_ERROR_UNSUPPORTED, dividing, "multipleOf", dfa.problem);
        dfa = range_dfa(self, plain, &wanted);
    }
    uint32_t node = tn__dfa_node(self->rules, &dfa, spell_digits, 0, TN__UNBOUNDED);
    tn__dfa_free(self->rules, &dfa);
    return node;
}
