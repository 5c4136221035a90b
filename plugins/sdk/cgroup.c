#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tenon/sdk/cgroup.h>

typedef void (*visit_fn)(const char *folder, void *result);

/* "max" reads as 0. */
static double read_figures(const char *folder, const char *name, const char *key, double *second) {
    char text[PATH_MAX + 32], *rest;
    snprintf(text, sizeof text, "%s/%s", folder, name);
    FILE *file = fopen(text, "re");
    double first = 0;
    while (file && fgets(text, sizeof text, file)) {
        if (strncmp(text, key, strlen(key)) == 0) {
            first = strtod(text + strlen(key), &rest);
            *second = strtod(rest, NULL);
            break;
        }
    }
    if (file)
        fclose(file);
    return first;
}

double tn_read_figure(const char *folder, const char *name, const char *key) {
    return read_figures(folder, name, key, &(double){0});
}

static bool lists(char *controllers, const char *controller) {
    char *rest = NULL;
    for (char *name = strtok_r(controllers, ",", &rest); name; name = strtok_r(NULL, ",", &rest))
        if (strcmp(name, controller) == 0)
            return true;
    return false;
}

/* A container may see its own cgroup at the top of the mount, under a longer name in /proc. So folders that do not
 * exist are visited too, and have no figures. */
static void walk(const char *root, const char *controller, visit_fn visit, void *result) {
    char line[PATH_MAX], folder[PATH_MAX];
    snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
    FILE *file = fopen(line, "re");
    /* Each line is "id:controllers:path", with no controllers in version 2. */
    while (file && fgets(line, sizeof line, file)) {
        line[strcspn(line, "\n")] = '\0';
        char *controllers = strchr(line, ':'), *group = controllers ? strchr(++controllers, ':') : NULL;
        if (!group)
            continue;
        *group++ = '\0';
        bool unified = !*controllers;
        int top = snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s", root, unified ? "" : controller);
        if ((!unified && !lists(controllers, controller)) || (size_t)top + strlen(group) >= sizeof folder)
            continue;
        for (char *end = stpcpy(folder + top, group); end; end = strrchr(folder + top, '/')) {
            *end = '\0';
            visit(folder, result);
        }
    }
    if (file)
        fclose(file);
}

static void visit_quota(const char *folder, void *result) {
    double *tightest = result, period = 0, quota = read_figures(folder, "cpu.max", "", &period);
    if (quota == 0) {
        quota = tn_read_figure(folder, "cpu.cfs_quota_us", "");
        period = tn_read_figure(folder, "cpu.cfs_period_us", "");
    }
    if (quota > 0 && period > 0 && (*tightest == 0 || quota / period < *tightest))
        *tightest = quota / period;
}

double tn_cgroup_cores(const char *root) {
    double tightest = 0;
    walk(root, "cpu", visit_quota, &tightest);
    return tightest;
}

static void lower(double *figures, double limit, double used) {
    figures[0] = limit < figures[0] ? limit : figures[0];
    figures[1] = limit - used < figures[1] ? limit - used : figures[1];
}

static void visit_memory(const char *folder, void *result) {
    static const char *const versions[][4] = {
        {"memory.max", "memory.current", "active_file ", "inactive_file "},
        {"memory.high", "memory.current", "active_file ", "inactive_file "},
        {"memory.limit_in_bytes", "memory.usage_in_bytes", "total_active_file ", "total_inactive_file "},
    };
    for (size_t i = 0; i < sizeof versions / sizeof *versions; i++) {
        const char *const *names = versions[i];
        double limit = tn_read_figure(folder, names[0], "");
        if (limit > 0)
            lower(result, limit,
                  tn_read_figure(folder, names[1], "") - tn_read_figure(folder, "memory.stat", names[2]) -
                      tn_read_figure(folder, "memory.stat", names[3]));
    }
}

void tn_cgroup_limit_memory(const char *root, uint64_t *total_bytes, uint64_t *free_bytes) {
    double figures[2] = {(double)*total_bytes, (double)*free_bytes};
    walk(root, "memory", visit_memory, figures);
    *total_bytes = (uint64_t)figures[0];
    *free_bytes = figures[1] > 0 ? (uint64_t)figures[1] : 0;
}
