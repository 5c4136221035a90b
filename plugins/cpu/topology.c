#include "topology.h"

#include <errno.h>
#include <tenon/sdk/cgroup.h>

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
    double quota = tn_cgroup_cores("");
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
