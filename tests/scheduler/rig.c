#include "rig.h"

#include <ftw.h>
#include <jansson.h>
#include <stdlib.h>
#include <tenon/sdk/blocks.h>

static char folder[256], report_path[300];

uint32_t draw(uint64_t *random, uint32_t limit) {
    uint64_t x = *random += 0x9e3779b97f4a7c15u;
    for (int round = 0; round < 2; round++)
        x = (x ^ x >> 32) * 0xd6e8feb86659fd93u;
    return (uint32_t)((x >> 32) * limit >> 32);
}

static float draw_real(uint64_t *random) {
    return (float)draw(random, 2001) / 1000 - 1;
}

/* Unlike cmocka's assertions, this is known to the analyser not to return on failure. */
static void *allocate(size_t bytes) {
    void *memory = calloc(1, bytes ? bytes : 1);
    if (!memory)
        abort();
    return memory;
}

int set_up_group(void **state) {
    (void)state;
    const char *parent = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/tenon-plan-XXXXXX", parent ? parent : "/tmp");
    if (!mkdtemp(folder))
        return -1;
    snprintf(report_path, sizeof report_path, "%s/report.jsonl", folder);
    return setenv("TENON_MOCK_REPORT", report_path, 1) | setenv("XDG_CACHE_HOME", folder, 1);
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *place) {
    (void)file, (void)kind, (void)place;
    return remove(path);
}

int tear_down_group(void **state) {
    (void)state;
    return nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

tn_registry *start_devices(const char *mocks, const char *decoys, bool copy) {
    setenv("TENON_MOCK", mocks, 1);
    setenv("TENON_DECOY", decoys ? decoys : "", 1);
    setenv("TENON_MOCK_COPY", copy ? "1" : "0", 1);
    forget_reports();
    tn_registry_options options = {.size = sizeof options,
                                   .folders = (const char *[]){folder},
                                   .folder_count = 1,
                                   .files = (const char *[]){REFERENCE, MOCK, DECOY},
                                   .file_count = decoys ? 3 : 2};
    tn_registry *registry = NULL;
    tn_error error;
    assert_ok(tn_registry_create(&options, &registry, &error));
    return registry;
}

tn_device *device_named(const tn_registry *registry, const char *name) {
    tn_device *device;
    for (uint32_t i = 0; (device = tn_registry_device(registry, i)); i++)
        if (strcmp(tn_device_name(device), name) == 0)
            break;
    assert_non_null(device);
    return device;
}

uint64_t reported(const char *device, const char *key) {
    FILE *file = fopen(report_path, "re");
    uint64_t sum = 0;
    for (char line[2048]; file && fgets(line, sizeof line, file);) {
        json_t *session = json_loads(line, 0, NULL);
        if (!json_is_integer(json_object_get(session, key)) ||
            json_array_size(json_object_get(session, "breaches")))
            fail_msg("%s", line);
        if (strcmp(json_string_value(json_object_get(session, "device")), device) == 0)
            sum += (uint64_t)json_integer_value(json_object_get(session, key));
        json_decref(session);
    }
    if (file)
        fclose(file);
    return sum;
}

void forget_reports(void) {
    remove(report_path);
}

tn_builder *begin_graph(uint32_t token_bound) {
    tn_builder *builder = NULL;
    tn_error error;
    assert_ok(tn_builder_create((uint32_t[]){token_bound, 3, MOST_SEQUENCES}, SYMBOL_COUNT, &builder, &error));
    return builder;
}

tn_value_id declare(tn_builder *builder, tn_value_kind kind, const char *name, tn_type type, uint32_t symbol,
                    const uint64_t dims[TN_MAX_RANK]) {
    uint32_t rank = 1;
    while (rank < TN_MAX_RANK && dims[rank])
        rank++;
    return tn_builder_declare(builder, kind, name, type, symbol, dims, rank);
}

static tn_status read_weight(void *user, uint64_t offset, uint64_t count, void *to, tn_error *error) {
    (void)error;
    memcpy(to, ((const weight *)user)->bytes + offset, count);
    return TN_OK;
}

static const tn_source *find_source(void *user, const char *name) {
    const rig *self = user;
    for (uint32_t i = 0; i < self->weight_count; i++)
        if (strcmp(self->weights[i].name, name) == 0)
            return &self->weights[i].source;
    return NULL;
}

static uint32_t find_home(void *user, const char *name, tn_op op) {
    (void)user, (void)op;
    const char *mark = strchr(name, '@');
    return mark ? (uint32_t)(mark[1] - '0') : TN_NO_DEVICE;
}

static void note_event(void *user, const tn_trace_event *event) {
    rig *self = user;
    if (self->event_count < MOST_EVENTS)
        self->events[self->event_count++] = *event;
}

rig *create_rig(void) {
    rig *self = allocate(sizeof *self);
    self->options = (tn_plan_options){.size = sizeof self->options,
                                      .graphs = (const tn_graph *const *)self->graphs,
                                      .devices = self->devices,
                                      .user = self,
                                      .source = find_source,
                                      .home = find_home,
                                      .trace = note_event};
    return self;
}

static void add_weight(rig *self, const char *name, const tn_value *value) {
    assert_true(self->weight_count < MOST_WEIGHTS);
    uint64_t count = tn_value_rows(value, NULL) * tn_value_width(value), random = self->weight_count;
    float *reals = allocate(count * sizeof *reals);
    for (uint64_t i = 0; i < count; i++)
        reals[i] = draw_real(&random) * (value->rank == 1 ? 1.0f : 0.25f) - (strcmp(name, "negative") ? 0 : 1.5f);
    weight *made = &self->weights[self->weight_count++];
    made->name = name;
    made->memory = allocate(tn_value_bytes(value, NULL) + 1);
    uint8_t *bytes = made->memory + (strncmp(name, "odd", 3) == 0);
    tn_encoder(value->type)(reals, bytes, count);
    free(reals);
    made->bytes = bytes;
    made->source = (tn_source){.size = sizeof made->source,
                               .mapping = strncmp(name, "computed", 8) == 0 ? NULL : bytes,
                               .user = made,
                               .read = read_weight};
}

void add_graph(rig *self, tn_builder *builder) {
    tn_error error;
    assert_ok(tn_builder_finish(builder, &self->graphs[self->options.graph_count], &error));
    const tn_graph *graph = self->graphs[self->options.graph_count++];
    for (tn_value_id id = 0; id < graph->value_count; id++) {
        const tn_value *value = tn_graph_value(graph, id);
        if (value->kind == TN_VALUE_WEIGHT && !find_source(self, graph->names + value->name))
            add_weight(self, graph->names + value->name, value);
    }
}

void add_chain(rig *self, uint32_t token_bound, uint64_t width, const char *names) {
    char list[128];
    snprintf(list, sizeof list, "%s", names);
    tn_builder *builder = begin_graph(token_bound);
    tn_value_id x = INPUT(builder, "x", F32, TOKENS, 0, width);
    for (char *rest = list; rest;) {
        tn_value_id factor = WEIGHT(builder, strsep(&rest, " "), width, width);
        x = NODE(builder, MATMUL, x, factor);
    }
    tn_builder_output(builder, x);
    add_graph(self, builder);
}

void use_devices(rig *self, const tn_registry *registry, const char *names) {
    char list[128];
    snprintf(list, sizeof list, "%s", names);
    self->options.device_count = 0;
    for (char *rest = list; rest;)
        self->devices[self->options.device_count++] = device_named(registry, strsep(&rest, " "));
}

void create_plan(rig *self) {
    tn_error error;
    assert_ok(tn_plan_create(&self->options, &self->plan, &error));
}

void load_plan(rig *self) {
    tn_error error;
    create_plan(self);
    assert_ok(tn_plan_load(self->plan, NULL, NULL, &error));
}

void destroy_plan(rig *self) {
    tn_plan_destroy(self->plan);
    self->plan = NULL;
    self->event_count = 0;
}

void destroy_rig(rig *self) {
    destroy_plan(self);
    for (uint32_t i = 0; i < self->options.graph_count; i++)
        tn_graph_destroy(self->graphs[i]);
    for (uint32_t i = 0; i < self->weight_count; i++)
        free(self->weights[i].memory);
    free(self);
    reported("", "runs"); /* fails on any breach */
}

tn_plan_usage usage_of(const rig *self, uint32_t device) {
    tn_plan_usage usage = {.size = sizeof usage};
    tn_error error;
    assert_ok(tn_plan_get_usage(self->plan, device, &usage, &error));
    return usage;
}

tn_plan_node node_of(const rig *self, uint32_t graph, uint32_t node) {
    tn_plan_node info = {.size = sizeof info};
    tn_error error;
    assert_ok(tn_plan_get_node(self->plan, graph, node, &info, &error));
    return info;
}

static void fill_integers(int32_t *to, const char *role, int32_t rows, int32_t width, const uint32_t *counts,
                          uint64_t *random) {
    int32_t tokens = (int32_t)counts[TOKENS - 1], shift = (int32_t)draw(random, STATE_ROWS);
    for (int32_t i = 0; i < rows; i++, to += width) {
        if (strcmp(role, "rows") == 0) {
            *to = i < STATE_ROWS ? (i + shift) % (STATE_ROWS + 1) : -1;
        } else if (strcmp(role, "pages") == 0) {
            *to = (i + shift) % PAGE_COUNT;
        } else if (strcmp(role, "spans") == 0) {
            to[0] = (int32_t)draw(random, STATE_ROWS / 2);
            to[1] = to[0] + 1 + (int32_t)draw(random, STATE_ROWS / 2);
        } else if (strcmp(role, "sequences") == 0 || strcmp(role, "slots") == 0) {
            int32_t slot = (i + shift) % MOST_SEQUENCES;
            int32_t row[4] = {tokens * i / rows, tokens * (i + 1) / rows - tokens * i / rows, 0, slot};
            if (width == 4)
                row[2] = draw(random, 4) ? slot : -1;
            memcpy(to, row, (size_t)width * sizeof *to);
        } else {
            *to = (int32_t)draw(random, STATE_ROWS + 2) - 1;
        }
    }
}

void make_job(job *made, const rig *self, uint32_t graph_index, uint32_t token_count, uint64_t seed) {
    const tn_graph *graph = self->graphs[graph_index];
    *made = (job){.run = {sizeof made->run, graph_index, made->counts, made->data}, .counts = {token_count}};
    made->counts[PICKS - 1] = draw(&seed, graph->bounds[PICKS - 1] + 1);
    made->counts[SEQUENCES - 1] = token_count ? 1 + draw(&seed, MOST_SEQUENCES) : 0;
    for (tn_value_id id = 0; id < graph->value_count; id++) {
        const tn_value *value = tn_graph_value(graph, id);
        if (value->kind != TN_VALUE_INPUT && value->kind != TN_VALUE_OUTPUT)
            continue;
        assert_true(made->port_count < MOST_PORTS);
        uint64_t bytes = tn_value_bytes(value, made->counts);
        made->ports[made->port_count] = value;
        void *data = made->data[made->port_count++] = allocate(bytes);
        if (value->kind == TN_VALUE_OUTPUT)
            memset(data, 0xfe, bytes);
        else if (value->type == TN_TYPE_I32)
            fill_integers(data, graph->names + value->name, (int32_t)tn_value_rows(value, made->counts),
                          (int32_t)tn_value_width(value), made->counts, &seed);
        else
            for (uint64_t i = 0; i < bytes / sizeof(float); i++)
                ((float *)data)[i] = draw_real(&seed);
    }
}

tn_status run_jobs(const rig *self, const job *jobs, uint32_t count, tn_error *error) {
    tn_run runs[8];
    assert_true(count <= COUNT_OF(runs));
    for (uint32_t i = 0; i < count; i++)
        runs[i] = jobs[i].run;
    return tn_plan_run(self->plan, runs, count, error);
}

bool same_data(const job *a, const job *b) {
    for (uint32_t i = 0; i < a->port_count; i++)
        if (a->data[i] && b->data[i] && memcmp(a->data[i], b->data[i], tn_value_bytes(a->ports[i], a->counts)) != 0)
            return false;
    return true;
}

void free_job(job *gone) {
    for (uint32_t i = 0; i < gone->port_count; i++)
        free(gone->data[i]);
}

tn_plan *plan_on_reference(const rig *self, const tn_registry *registry) {
    tn_plan_options options = {.size = sizeof options,
                               .graphs = self->options.graphs,
                               .graph_count = self->options.graph_count,
                               .devices = (tn_device *[]){device_named(registry, "Reference")},
                               .device_count = 1,
                               .user = (void *)self,
                               .source = find_source};
    tn_plan *plan = NULL;
    tn_error error;
    assert_ok(tn_plan_create(&options, &plan, &error));
    assert_ok(tn_plan_load(plan, NULL, NULL, &error));
    return plan;
}

void assert_batch_matches_reference(const rig *self, const tn_registry *registry, uint32_t graph,
                                    uint32_t token_count, uint32_t run_count) {
    tn_plan *reference = plan_on_reference(self, registry);
    job jobs[8], expected;
    tn_error error;
    for (uint32_t i = 0; i < run_count; i++)
        make_job(&jobs[i], self, graph, token_count, i);
    assert_ok(run_jobs(self, jobs, run_count, &error));
    for (uint32_t i = 0; i < run_count; i++) {
        make_job(&expected, self, graph, token_count, i);
        assert_ok(tn_plan_run(reference, &expected.run, 1, &error));
        assert_true(same_data(&jobs[i], &expected));
        free_job(&jobs[i]);
        free_job(&expected);
    }
    tn_plan_destroy(reference);
}
