#include "plan_views.h"

enum { LINES_SHOWN = 12 };

static const char *text(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static long long number(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static tn_size_text size(const json_t *object, const char *key) {
    return tn_format_size((uint64_t)number(object, key));
}

static void print_line(const char *line) {
    print_safely(stdout, line, strlen(line), 0);
    putchar('\n');
}

static void print_devices(const json_t *plan) {
    size_t i;
    const json_t *device;
    printf("%-10s %-13s %-13s %11s %11s %11s %11s %11s\n", "Device", "Plugin", "Layers", "Weights", "Cache", "Work",
           "Total", "Budget");
    json_array_foreach(json_object_get(plan, "devices"), i, device) {
        printf("%-10s %-13s %-13s", text(device, "name"), text(device, "plugin"),
               format_layers((uint32_t)number(device, "first_layer"), (uint32_t)number(device, "layers"),
                             (uint32_t)number(plan, "layers") - 1)
                   .text);
        printf(" %11s %11s %11s %11s %11s\n", size(device, "weight_bytes").text, size(device, "cache_bytes").text,
               size(device, "work_bytes").text, size(device, "total_bytes").text,
               size(device, "budget_bytes").text);
    }
    printf("\nThe context holds %lld tokens.\n", number(plan, "context_length"));
    json_array_foreach(json_object_get(plan, "devices"), i, device) {
        printf("%s has %s free, and keeps a margin of %s", text(device, "name"), size(device, "free_bytes").text,
               size(device, "margin_bytes").text);
        if (number(device, "expert_layers"))
            printf("; it holds the experts of %lld layers", number(device, "expert_layers"));
        if (number(device, "mapped_bytes") >= 1 << 16)
            printf("; %s of its weights stay in the file", size(device, "mapped_bytes").text);
        if (number(device, "streamed_bytes"))
            printf("; %s of weights are streamed to it in large steps", size(device, "streamed_bytes").text);
        puts(".");
    }
}

/* Whether line `index` of `count` is shown; in place of the first that is not, it says how many are left. */
static bool is_shown(size_t index, size_t count, bool whole) {
    if (whole || index < LINES_SHOWN || count == LINES_SHOWN + 1)
        return true;
    if (index == LINES_SHOWN)
        printf("  and %zu more, which -v lists\n", count - index);
    return false;
}

static void print_overrides(json_t *overrides, bool whole) {
    const char *item;
    const json_t *weights, *weight;
    json_object_foreach(overrides, item, weights) {
        size_t i;
        uint64_t bytes = 0;
        json_array_foreach(weights, i, weight) bytes += (uint64_t)number(weight, "bytes");
        fputs("\n-ot ", stdout);
        print_safely(stdout, item, strlen(item), 0);
        printf(" places %s:\n", tn_format_size(bytes).text);
        json_array_foreach(weights, i, weight) {
            if (is_shown(i, json_array_size(weights), whole))
                printf("  %-10s %-32s %11s\n", text(weight, "device"), text(weight, "weight"),
                       size(weight, "bytes").text);
        }
    }
}

static bool same_splits(const json_t *step, const json_t *other) {
    const json_t *splits = json_object_get(step, "splits"), *others = json_object_get(other, "splits"), *split;
    size_t i;
    json_array_foreach(splits, i, split) {
        const json_t *twin = json_array_get(others, i);
        if (!twin || strcmp(text(split, "device"), text(twin, "device")) != 0 ||
            number(split, "nodes") != number(twin, "nodes"))
            return false;
    }
    return true;
}

/* Steps of neighbouring sizes that are split alike are shown once, by the largest. Gives its title, or false. */
static bool title_step(const json_t *steps, size_t index, long long *shown_tokens, char title[64]) {
    const json_t *step = json_array_get(steps, index);
    if (index + 1 < json_array_size(steps) && same_splits(step, json_array_get(steps, index + 1)))
        return false;
    long long most = number(step, "most_tokens");
    if (most == *shown_tokens + 1)
        snprintf(title, 64, "Steps of %lld token%s", most, most == 1 ? "" : "s");
    else
        snprintf(title, 64, "Steps of %lld to %lld tokens", *shown_tokens + 1, most);
    *shown_tokens = most;
    return true;
}

static void print_step(const json_t *step, const char *title, bool whole) {
    const json_t *splits = json_object_get(step, "splits"), *fallbacks = json_object_get(step, "fallbacks"), *item;
    size_t i, count = json_array_size(splits);
    printf("\n%s run in %zu part%s:\n  %-10s %5s %11s  %s\n", title, count, count == 1 ? "" : "s", "Device", "Ops",
           "Arriving", "Because of");
    json_array_foreach(splits, i, item) {
        if (!is_shown(i, count, whole))
            break;
        printf("  %-10s %5lld %11s  %s%s%s: ", text(item, "device"), number(item, "nodes"),
               size(item, "arriving_bytes").text, text(item, "op"), *text(item, "subject") ? " " : "",
               text(item, "subject"));
        print_line(text(item, "reason"));
    }
    json_array_foreach(fallbacks, i, item) {
        printf("  %s falls back to %s in %lld place%s: ", text(item, "op"), text(item, "device"),
               number(item, "nodes"), number(item, "nodes") == 1 ? "" : "s");
        print_line(text(item, "reason"));
    }
}

void print_plan_table(const json_t *plan, bool whole) {
    const json_t *steps = json_object_get(plan, "steps");
    long long shown_tokens = 0;
    char title[64];
    print_devices(plan);
    print_overrides(json_object_get(plan, "overrides"), whole);
    for (size_t i = 0; i < json_array_size(steps); i++)
        if (title_step(steps, i, &shown_tokens, title))
            print_step(json_array_get(steps, i), title, whole);
    fputs("\nThe same again: ", stdout);
    print_line(text(plan, "flags"));
}

static void print_label_line(const char *line) {
    for (; *line; line++) {
        if (*line == '"' || *line == '\\')
            putchar('\\');
        putchar((unsigned char)*line < ' ' ? ' ' : *line);
    }
    fputs("\\n", stdout);
}

static size_t device_index(const json_t *plan, const char *name) {
    size_t i;
    const json_t *device;
    json_array_foreach(json_object_get(plan, "devices"), i, device) {
        if (strcmp(text(device, "name"), name) == 0)
            break;
    }
    return i;
}

void print_plan_dot(const json_t *plan) {
    const json_t *steps = json_object_get(plan, "steps"), *split;
    long long shown_tokens = 0;
    char title[64];
    puts("digraph plan {\n  node [shape=box, style=filled, colorscheme=pastel19, fontname=\"sans-serif\"];");
    for (size_t s = 0, i; s < json_array_size(steps); s++) {
        if (!title_step(steps, s, &shown_tokens, title))
            continue;
        printf("  subgraph cluster_%zu {\n    label=\"%s\";\n", s, title);
        json_array_foreach(json_object_get(json_array_get(steps, s), "splits"), i, split) {
            printf("    part_%zu_%zu [fillcolor=%zu, label=\"", s, i,
                   device_index(plan, text(split, "device")) % 9 + 1);
            print_label_line(text(split, "device"));
            printf("%lld ops\\n%s ", number(split, "nodes"), text(split, "op"));
            print_label_line(text(split, "subject"));
            print_label_line(text(split, "reason"));
            puts("\"];");
            if (i)
                printf("    part_%zu_%zu -> part_%zu_%zu [label=\" %s\"];\n", s, i - 1, s, i,
                       size(split, "arriving_bytes").text);
        }
        puts("  }");
    }
    puts("}");
}
