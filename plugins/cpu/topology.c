#include "topology.h"

#include <errno.h>
#include <stdlib.h>
#include <tenon/sdk/cgroup.h>
#include <unistd.h>

static void keep_allowed(hwloc_topology_t machine) {
    hwloc_cpuset_t allowed = hwloc_bitmap_alloc();
    if (allowed && hwloc_get_cpubind(machine, allowed, HWLOC_CPUBIND_THREAD) == 0)
        hwloc_topology_restrict(machine, allowed, 0);
    hwloc_bitmap_free(allowed);
}

static const char *kind_info(hwloc_topology_t machine, int kind, hwloc_cpuset_t processors, const char *name) {
    unsigned count = 0;
    struct hwloc_info_s *infos = NULL;
    hwloc_cpukinds_get_info(machine, (unsigned)kind, processors, NULL, &count, &infos, 0);
    for (unsigned i = 0; i < count; i++)
        if (strcmp(infos[i].name, name) == 0)
            return infos[i].value;
    return "";
}

static bool is_far_behind(hwloc_topology_t machine, int kind, const char *measure) {
    double own = strtod(kind_info(machine, kind, NULL, measure), NULL);
    for (int other = 0; own > 0 && other < hwloc_cpukinds_get_nr(machine, 0); other++)
        if (own < 0.7 * strtod(kind_info(machine, other, NULL, measure), NULL))
            return true;
    return false;
}

/* macOS gives no figures, but ranks the kinds of Apple's own processors. */
static bool is_apples_least(hwloc_topology_t machine, int kind) {
    int efficiency = -1;
    hwloc_cpukinds_get_info(machine, (unsigned)kind, NULL, &efficiency, NULL, NULL, 0);
    return efficiency == 0 && hwloc_cpukinds_get_nr(machine, 0) > 1 &&
           *kind_info(machine, kind, NULL, "DarwinCompatible");
}

/* Not every lesser kind is slow: hwloc also sets apart the few cores that boost a little higher than the rest. */
static bool drop_slow_kinds(hwloc_topology_t machine, hwloc_cpuset_t fast) {
    hwloc_cpuset_t processors = hwloc_bitmap_alloc();
    bool done = processors != NULL;
    for (int kind = 0; done && kind < hwloc_cpukinds_get_nr(machine, 0); kind++)
        if (strcmp(kind_info(machine, kind, processors, "CoreType"), "IntelAtom") == 0 ||
            is_apples_least(machine, kind) || is_far_behind(machine, kind, "LinuxCapacity") ||
            is_far_behind(machine, kind, "FrequencyMaxMHz"))
            done = hwloc_bitmap_andnot(fast, fast, processors) == 0;
    hwloc_bitmap_free(processors);
    return done;
}

/* Walks the cores that are in both sets. */
static hwloc_obj_t next_core(const tn__topology *topology, hwloc_const_cpuset_t a, hwloc_const_cpuset_t b,
                             hwloc_obj_t core) {
    do
        core = hwloc_get_next_obj_inside_cpuset_by_type(topology->machine, a, topology->core_type, core);
    while (core && !hwloc_bitmap_isincluded(core->cpuset, b));
    return core;
}

static uint32_t count_cores(const tn__topology *topology, hwloc_const_cpuset_t a, hwloc_const_cpuset_t b) {
    uint32_t count = 0;
    for (hwloc_obj_t core = NULL; (core = next_core(topology, a, b, core));)
        count++;
    return count;
}

tn_status tn__topology_load(tn__topology *topology, tn_error *error) {
    hwloc_topology_t machine;
    if (hwloc_topology_init(&machine) != 0)
        return TN_FAIL(error, TN_ERROR_HOST_MEMORY, "hwloc did not start: %s", strerror(errno));
    hwloc_topology_set_cache_types_filter(machine, HWLOC_TYPE_FILTER_KEEP_NONE);
    /* hwloc would otherwise move this thread over every processor, also those outside the mask. */
    hwloc_topology_set_flags(machine, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
    /* Without sysfs, hwloc's part for Linux finds nothing and says so on stderr. Its fallback is silent. */
    if (access("/sys/devices/system/cpu", R_OK | X_OK) != 0)
        hwloc_topology_set_components(machine, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "linux");
    if (hwloc_topology_load(machine) != 0) {
        tn_status status = TN_FAIL(error, TN_ERROR_IO, "hwloc cannot read the processors: %s", strerror(errno));
        hwloc_topology_destroy(machine);
        return status;
    }
    keep_allowed(machine);
    return tn__topology_adopt(topology, machine, error);
}

tn_status tn__topology_adopt(tn__topology *topology, hwloc_topology_t machine, tn_error *error) {
    hwloc_const_cpuset_t all = hwloc_topology_get_topology_cpuset(machine);
    *topology = (tn__topology){.machine = machine,
                               .core_type = hwloc_get_nbobjs_by_type(machine, HWLOC_OBJ_CORE) > 0 ? HWLOC_OBJ_CORE
                                                                                                  : HWLOC_OBJ_PU,
                               .fast = hwloc_bitmap_dup(all),
                               .processor_count = (uint32_t)hwloc_get_nbobjs_by_type(machine, HWLOC_OBJ_PU)};
    if (!topology->fast || !drop_slow_kinds(machine, topology->fast)) {
        tn__topology_release(topology);
        return TN_FAIL_MEMORY(error);
    }
    topology->core_count = count_cores(topology, all, all);
    topology->fast_core_count = count_cores(topology, all, topology->fast);
    /* Where under a quarter of the cores are fast, the others outweigh them. */
    bool fast_alone = 4 * topology->fast_core_count >= topology->core_count;
    topology->thread_count = fast_alone ? topology->fast_core_count : topology->core_count;
    /* Rounded down: a throttled thread holds up all the others at the next barrier. */
    double quota = tn_cgroup_cores("");
    if (quota > 0 && quota < topology->thread_count)
        topology->thread_count = quota < 1 ? 1 : (uint32_t)quota;

    hwloc_obj_t package = hwloc_get_obj_by_type(machine, HWLOC_OBJ_PACKAGE, 0);
    const char *model = hwloc_obj_get_info_by_name(package ? package : hwloc_get_root_obj(machine), "CPUModel");
    snprintf(topology->model, sizeof topology->model, "%s", model ? model : "Processor");
    for (size_t length = strlen(topology->model); length && topology->model[length - 1] == ' ';)
        topology->model[--length] = '\0';
    return TN_OK;
}

void tn__topology_release(tn__topology *topology) {
    hwloc_bitmap_free(topology->fast);
    hwloc_topology_destroy(topology->machine);
}

/* Nodes that have no usable core of their own, as those of a second kind of memory, get no team. */
tn__seating tn__seat_threads(const tn__topology *topology, uint32_t thread_count) {
    hwloc_const_cpuset_t all = hwloc_topology_get_topology_cpuset(topology->machine), previous = NULL;
    bool fast_alone = thread_count <= topology->fast_core_count;
    uint32_t core_count = fast_alone ? topology->fast_core_count : topology->core_count, cores_seen = 0;
    tn__seating whole = {.topology = topology,
                         .thread_count = thread_count,
                         .usable = fast_alone ? topology->fast : all,
                         .core_each = thread_count == core_count};
    tn__seating parted = whole;
    for (hwloc_obj_t node = NULL;
         (node = hwloc_get_next_obj_by_type(topology->machine, HWLOC_OBJ_NUMANODE, node));) {
        if ((previous && hwloc_bitmap_intersects(previous, node->cpuset)) || parted.team_count == TN__MAX_TEAMS)
            continue;
        previous = node->cpuset;
        cores_seen += count_cores(topology, node->cpuset, whole.usable);
        uint32_t end = (uint32_t)((uint64_t)thread_count * cores_seen / core_count);
        if (end > parted.first_threads[parted.team_count]) {
            parted.nodes[parted.team_count++] = node->cpuset;
            parted.first_threads[parted.team_count] = end;
        }
    }
    if (parted.team_count > 1 && cores_seen == core_count)
        return parted;
    whole.team_count = 1;
    whole.first_threads[1] = thread_count;
    whole.nodes[0] = all;
    return whole;
}

uint32_t tn__team_of(const tn__seating *seating, uint32_t thread) {
    uint32_t team = 0;
    while (thread >= seating->first_threads[team + 1])
        team++;
    return team;
}

/* Threads that take only some of the cores get no core of their own: two processes would pick the same ones. */
bool tn__find_seat(const tn__seating *seating, uint32_t thread, hwloc_cpuset_t seat) {
    uint32_t team = tn__team_of(seating, thread);
    hwloc_obj_t core = NULL;
    for (uint32_t i = seating->first_threads[team]; seating->core_each && i <= thread; i++)
        core = next_core(seating->topology, seating->nodes[team], seating->usable, core);
    return hwloc_bitmap_and(seat, core ? core->cpuset : seating->nodes[team], seating->usable) == 0;
}
