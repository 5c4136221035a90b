#include "topology.h"

#include <errno.h>
#include <limits.h>
#include <stdbool.h>

/* Reads up to two numbers. "max" and -1, which mean no limit, give 0. */
static void read_numbers(const char *folder, const char *name, double *first, double *second) {
    char path[PATH_MAX + 32], text[64], *rest;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    if (fgets(text, sizeof text, file)) {
        *first = strtod(text, &rest);
        if (second)
            *second = strtod(rest, NULL);
    }
    fclose(file);
}

/* A container may see its own cgroup at the top of the mount, under a longer name in /proc: folders that do not
 * exist are passed over on the way up. */
static double quota_on_path(const char *root, const char *mount, const char *group, double tightest) {
    char folder[PATH_MAX];
    int top = snprintf(NULL, 0, "%s%s", root, mount);
    if (snprintf(folder, sizeof folder, "%s%s%s", root, mount, group) >= (int)sizeof folder)
        return tightest;
    for (char *end = folder + strlen(folder); end; end = strrchr(folder + top, '/')) {
        *end = '\0';
        double quota = 0, period = 0;
        read_numbers(folder, "cpu.max", &quota, &period);
        read_numbers(folder, "cpu.cfs_quota_us", &quota, NULL);
        read_numbers(folder, "cpu.cfs_period_us", &period, NULL);
        if (quota > 0 && period > 0 && (tightest == 0 || quota / period < tightest))
            tightest = quota / period;
    }
    return tightest;
}

static bool lists_cpu(char *controllers) {
    char *rest = NULL;
    for (char *name = strtok_r(controllers, ",", &rest); name; name = strtok_r(NULL, ",", &rest))
        if (strcmp(name, "cpu") == 0)
            return true;
    return false;
}

double tn__cgroup_quota(const char *root) {
    char line[PATH_MAX];
    snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
    FILE *file = fopen(line, "re");
    if (!file)
        return 0;
    double tightest = 0;
    /* Each line is "id:controllers:path", with no controllers for cgroup v2. */
    while (fgets(line, sizeof line, file)) {
        line[strcspn(line, "\n")] = '\0';
        char *controllers = strchr(line, ':'), *group = controllers ? strchr(++controllers, ':') : NULL;
        if (!group)
            continue;
        *group++ = '\0';
        if (!*controllers)
            tightest = quota_on_path(root, "/sys/fs/cgroup", group, tightest);
        else if (lists_cpu(controllers))
            tightest = quota_on_path(root, "/sys/fs/cgroup/cpu", group, tightest);
    }
    fclose(file);
    return tightest;
}

static void keep_allowed(hwloc_topology_t machine) {
    hwloc_cpuset_t allowed = hwloc_bitmap_alloc();
    if (allowed && hwloc_get_cpubind(machine, allowed, HWLOC_CPUBIND_THREAD) == 0)
        hwloc_topology_restrict(machine, allowed, 0);
    hwloc_bitmap_free(allowed);
}

tn_status tn__topology_load(tn__topology *topology, tn_error *error) {
    if (hwloc_topology_init(&topology->machine) != 0)
        return TN_FAIL(error, TN_ERROR_HOST_MEMORY, "hwloc did not start: %s", strerror(errno));
    hwloc_topology_t machine = topology->machine;
    hwloc_topology_set_cache_types_filter(machine, HWLOC_TYPE_FILTER_KEEP_NONE);
    /* hwloc would otherwise move this thread over every processor, also those outside the mask. */
    hwloc_topology_set_flags(machine, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
    if (hwloc_topology_load(machine) != 0) {
        tn_status status = TN_FAIL(error, TN_ERROR_IO, "hwloc cannot read the processors: %s", strerror(errno));
        hwloc_topology_destroy(machine);
        return status;
    }
    keep_allowed(machine);

    topology->core_type = hwloc_get_nbobjs_by_type(machine, HWLOC_OBJ_CORE) > 0 ? HWLOC_OBJ_CORE : HWLOC_OBJ_PU;
    topology->core_count = (uint32_t)hwloc_get_nbobjs_by_type(machine, topology->core_type);
    topology->processor_count = (uint32_t)hwloc_get_nbobjs_by_type(machine, HWLOC_OBJ_PU);
    /* Rounded down: a throttled thread holds up all the others at the next barrier. */
    double quota = tn__cgroup_quota("");
    topology->thread_count = topology->core_count;
    if (quota > 0 && quota < topology->core_count)
        topology->thread_count = quota < 1 ? 1 : (uint32_t)quota;

    hwloc_obj_t package = hwloc_get_obj_by_type(machine, HWLOC_OBJ_PACKAGE, 0);
    const char *model = hwloc_obj_get_info_by_name(package ? package : hwloc_get_root_obj(machine), "CPUModel");
    snprintf(topology->model, sizeof topology->model, "%s", model ? model : "Processor");
    for (size_t length = strlen(topology->model); length && topology->model[length - 1] == ' ';)
        topology->model[--length] = '\0';
    return TN_OK;
}

void tn__topology_release(tn__topology *topology) {
    hwloc_topology_destroy(topology->machine);
}

void tn__topology_pin(const tn__topology *topology, uint32_t core) {
    hwloc_obj_t object = hwloc_get_obj_by_type(topology->machine, topology->core_type, core);
    if (object)
        hwloc_set_cpubind(topology->machine, object->cpuset, HWLOC_CPUBIND_THREAD);
}
