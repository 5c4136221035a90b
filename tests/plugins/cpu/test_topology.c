#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <ftw.h>
#include <limits.h>
#include <sched.h>
#include <sys/stat.h>
#include <tenon/sdk/cgroup.h>

#include "topology.h"

static int make_root(void **state) {
    const char *folder = getenv("TMPDIR");
    char *root;
    if (asprintf(&root, "%s/tenon-root-XXXXXX", folder ? folder : "/tmp") < 0)
        return -1;
    *state = root;
    return mkdtemp(root) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static int remove_root(void **state) {
    int failure = nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return failure;
}

static void put(const char *root, const char *name, const char *text) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + strlen(root) + 1; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

#define assert_quota(root, cores) assert_int_equal((int)(1000 * tn_cgroup_cores(root)), (int)(1000 * (cores)))

static void without_cgroups_there_is_no_quota(void **state) {
    assert_quota(*state, 0);
}

static void v2_divides_the_quota_by_the_period(void **state) {
    put(*state, "proc/self/cgroup", "0::/job\n");
    put(*state, "sys/fs/cgroup/job/cpu.max", "125000 50000\n");
    assert_quota(*state, 2.5);
}

static void v2_max_is_no_quota(void **state) {
    put(*state, "proc/self/cgroup", "0::/job\n");
    put(*state, "sys/fs/cgroup/job/cpu.max", "max 100000\n");
    assert_quota(*state, 0);
}

static void the_tightest_ancestor_counts_and_no_sibling_does(void **state) {
    put(*state, "proc/self/cgroup", "0::/a/b/c\n");
    put(*state, "sys/fs/cgroup/a/cpu.max", "800000 100000\n");
    put(*state, "sys/fs/cgroup/a/b/cpu.max", "300000 100000\n");
    put(*state, "sys/fs/cgroup/a/b/c/cpu.max", "400000 100000\n");
    put(*state, "sys/fs/cgroup/a/b/d/cpu.max", "100000 100000\n");
    assert_quota(*state, 3);
}

static void a_container_finds_its_quota_at_the_top_of_the_mount(void **state) {
    put(*state, "proc/self/cgroup", "0::/system.slice/docker-1f.scope\n");
    put(*state, "sys/fs/cgroup/cpu.max", "50000 100000\n");
    assert_quota(*state, 0.5);
}

static void v1_reads_the_cpu_controller_and_not_cpuset(void **state) {
    put(*state, "proc/self/cgroup", "5:cpuset:/other\n4:cpuacct,cpu:/job\n0::/\n");
    put(*state, "sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "600000\n");
    put(*state, "sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000\n");
    put(*state, "sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "100000\n");
    put(*state, "sys/fs/cgroup/cpu/other/cpu.cfs_period_us", "100000\n");
    assert_quota(*state, 6);
}

static void v1_minus_one_is_no_quota(void **state) {
    put(*state, "proc/self/cgroup", "4:cpu,cpuacct:/\n");
    put(*state, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    put(*state, "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    assert_quota(*state, 0);
}

static void damaged_lines_and_files_are_passed_over(void **state) {
    put(*state, "proc/self/cgroup", "\nnonsense\n7:cpu\n0::/a/b/c");
    put(*state, "sys/fs/cgroup/a/b/c/cpu.max", "");
    put(*state, "sys/fs/cgroup/a/b/cpu.max", "100000 0\n");
    put(*state, "sys/fs/cgroup/a/cpu.max", "200000 100000\n");
    assert_quota(*state, 2);
}

static void assert_memory(const char *root, uint64_t expected_total, uint64_t expected_free) {
    uint64_t total = 100000, free_bytes = 90000;
    tn_cgroup_limit_memory(root, &total, &free_bytes);
    assert_int_equal(total, expected_total);
    assert_int_equal(free_bytes, expected_free);
}

static void v2_memory_is_the_tightest_limit_and_cached_files_count_as_room(void **state) {
    put(*state, "proc/self/cgroup", "0::/a/b\n");
    put(*state, "sys/fs/cgroup/a/b/memory.max", "max\n");
    assert_memory(*state, 100000, 90000);
    put(*state, "sys/fs/cgroup/a/memory.max", "8000\n");
    put(*state, "sys/fs/cgroup/a/memory.current", "7000\n");
    put(*state, "sys/fs/cgroup/a/memory.stat", "anon 4000\nfile 3000\ninactive_file 2000\nactive_file 500\n");
    assert_memory(*state, 8000, 3500);
    put(*state, "sys/fs/cgroup/a/b/memory.high", "2000\n");
    put(*state, "sys/fs/cgroup/a/b/memory.current", "2500\n");
    assert_memory(*state, 2000, 0);
}

static void v1_memory_has_a_huge_number_for_no_limit(void **state) {
    put(*state, "proc/self/cgroup", "6:memory:/job\n");
    put(*state, "sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    assert_memory(*state, 100000, 90000);
    put(*state, "sys/fs/cgroup/memory/job/memory.limit_in_bytes", "6000\n");
    put(*state, "sys/fs/cgroup/memory/job/memory.usage_in_bytes", "5000\n");
    put(*state, "sys/fs/cgroup/memory/job/memory.stat", "inactive_file 1\ntotal_inactive_file 700\n");
    assert_memory(*state, 6000, 1700);
}

static void assert_synthetic(const char *machine, uint32_t cores, uint32_t processors) {
    tn__topology topology;
    setenv("HWLOC_SYNTHETIC", machine, 1);
    tn_status status = tn__topology_load(&topology, NULL);
    unsetenv("HWLOC_SYNTHETIC");
    assert_int_equal(status, TN_OK);
    assert_int_equal(topology.core_count, cores);
    assert_int_equal(topology.processor_count, processors);
    /* The test's own cgroup applies to a made-up machine too. */
    double quota = tn_cgroup_cores("");
    if (quota == 0 || quota >= cores)
        assert_int_equal(topology.thread_count, cores);
    else
        assert_in_range(topology.thread_count, 1, quota < 1 ? 1 : (uint32_t)quota);
    tn__topology_release(&topology);
}

static void hardware_threads_of_one_core_count_once(void **state) {
    (void)state;
    assert_synthetic("package:1 core:1 pu:4", 1, 4);
    assert_synthetic("package:2 numa:2 l3:2 core:6 pu:2", 48, 96);
}

static void without_cores_each_processor_is_one(void **state) {
    (void)state;
    assert_synthetic("package:2 pu:3", 6, 6);
}

typedef struct core_kind {
    const char *processors, *measure, *value;
} core_kind;

/* `kinds` ends with a NULL list of processors. */
static tn__topology invent(const char *description, const core_kind *kinds) {
    hwloc_topology_t machine;
    hwloc_cpuset_t processors = hwloc_bitmap_alloc();
    assert_int_equal(hwloc_topology_init(&machine), 0);
    assert_int_equal(hwloc_topology_set_synthetic(machine, description), 0);
    assert_int_equal(hwloc_topology_load(machine), 0);
    for (int place = 0; kinds && kinds->processors; kinds++, place++) {
        /* Only macOS ranks the kinds itself. */
        int efficiency = strcmp(kinds->measure, "DarwinCompatible") == 0 ? place : -1;
        struct hwloc_info_s info = {(char *)kinds->measure, (char *)kinds->value};
        hwloc_bitmap_list_sscanf(processors, kinds->processors);
        assert_int_equal(hwloc_cpukinds_register(machine, processors, efficiency, 1, &info, 0), 0);
    }
    hwloc_bitmap_free(processors);
    tn__topology topology;
    assert_int_equal(tn__topology_adopt(&topology, machine, NULL), TN_OK);
    return topology;
}

/* `expected` has each thread's processors, with spaces between threads and a bar between teams. */
static void assert_seats(const tn__topology *topology, uint32_t thread_count, const char *expected) {
    char found[256] = "", *end = found;
    hwloc_cpuset_t seat = hwloc_bitmap_alloc();
    tn__seating seating = tn__seat_threads(topology, thread_count);
    for (uint32_t thread = 0; thread < thread_count; thread++) {
        if (thread)
            *end++ = tn__team_of(&seating, thread) == tn__team_of(&seating, thread - 1) ? ' ' : '|';
        assert_true(tn__find_seat(&seating, thread, seat));
        end += hwloc_bitmap_list_snprintf(end, 16, seat);
    }
    assert_string_equal(found, expected);
    hwloc_bitmap_free(seat);
}

static void threads_have_cores_of_their_own_only_if_they_take_all(void **state) {
    (void)state;
    tn__topology topology = invent("package:1 core:3 pu:2", NULL);
    assert_seats(&topology, 3, "0-1 2-3 4-5");
    assert_seats(&topology, 2, "0-5 0-5");
    assert_seats(&topology, 4, "0-5 0-5 0-5 0-5");
    tn__topology_release(&topology);
}

static void each_node_has_a_team_in_proportion_to_its_cores(void **state) {
    (void)state;
    tn__topology topology = invent("package:2 [numa] core:3 pu:1", NULL);
    assert_seats(&topology, 6, "0 1 2|3 4 5");
    assert_seats(&topology, 3, "0-2|3-5 3-5");
    assert_seats(&topology, 1, "0-5");
    tn__seating seating = tn__seat_threads(&topology, 3);
    assert_int_equal(tn__team_start(&seating, 0, 300), 0);
    assert_int_equal(tn__team_start(&seating, 1, 300), 100);
    assert_int_equal(tn__team_start(&seating, 2, 300), 300);
    tn__topology_release(&topology);
}

static void a_second_kind_of_memory_makes_no_team_and_too_many_nodes_make_one(void **state) {
    (void)state;
    tn__topology topology = invent("package:2 [numa] [numa] core:2 pu:1", NULL);
    assert_seats(&topology, 4, "0 1|2 3");
    tn__topology_release(&topology);
    topology = invent("package:40 [numa] core:1 pu:1", NULL);
    assert_int_equal(tn__seat_threads(&topology, 40).team_count, 1);
    tn__topology_release(&topology);
}

static void efficiency_cores_are_used_only_when_the_fast_ones_are_too_few(void **state) {
    (void)state;
    static const core_kind machines[][3] = {
        {{"0-2", "CoreType", "IntelAtom"}, {"3-4", "CoreType", "IntelCore"}},
        {{"0-2", "DarwinCompatible", "apple,icestorm;ARM,v8"},
         {"3-4", "DarwinCompatible", "apple,firestorm;ARM,v8"}},
        {{"0-2", "LinuxCapacity", "414"}, {"3-4", "LinuxCapacity", "1024"}},
        {{"0-2", "FrequencyMaxMHz", "3300"}, {"3-4", "FrequencyMaxMHz", "5100"}},
    };
    for (size_t i = 0; i < sizeof machines / sizeof *machines; i++) {
        tn__topology topology = invent("package:1 core:5 pu:1", machines[i]);
        assert_int_equal(topology.fast_core_count, 2);
        assert_in_range(topology.thread_count, 1, 2);
        assert_seats(&topology, 1, "3-4");
        assert_seats(&topology, 2, "3 4");
        assert_seats(&topology, 3, "0-4 0-4 0-4");
        assert_seats(&topology, 5, "0 1 2 3 4");
        tn__topology_release(&topology);
    }
}

static void cores_that_boost_a_little_less_are_fast_too(void **state) {
    (void)state;
    tn__topology topology =
        invent("package:1 core:4 pu:1",
               (core_kind[]){{"0-2", "FrequencyMaxMHz", "4600"}, {"3", "FrequencyMaxMHz", "4800"}, {0}});
    assert_int_equal(topology.fast_core_count, 4);
    tn__topology_release(&topology);
}

static cpu_set_t current_mask(void) {
    cpu_set_t mask;
    assert_int_equal(sched_getaffinity(0, sizeof mask, &mask), 0);
    return mask;
}

static void the_affinity_mask_bounds_the_threads_and_their_places(void **state) {
    (void)state;
    cpu_set_t before = current_mask(), one;
    int last = CPU_SETSIZE - 1;
    while (!CPU_ISSET(last, &before))
        last--;
    CPU_ZERO(&one);
    CPU_SET(last, &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    tn__topology topology;
    tn_status status = tn__topology_load(&topology, NULL);
    sched_setaffinity(0, sizeof before, &before);
    assert_int_equal(status, TN_OK);
    assert_int_equal(topology.processor_count, 1);
    assert_int_equal(topology.thread_count, 1);

    hwloc_cpuset_t seat = hwloc_bitmap_alloc();
    tn__seating seating = tn__seat_threads(&topology, 1);
    assert_true(tn__find_seat(&seating, 0, seat));
    assert_int_equal(hwloc_bitmap_weight(seat), 1);
    assert_true(hwloc_bitmap_isset(seat, (unsigned)last));
    hwloc_bitmap_free(seat);
    tn__topology_release(&topology);
}

static void loading_leaves_the_mask_alone(void **state) {
    (void)state;
    cpu_set_t before = current_mask();
    tn__topology topology;
    assert_int_equal(tn__topology_load(&topology, NULL), TN_OK);
    cpu_set_t after = current_mask();
    assert_true(CPU_EQUAL(&before, &after));
    assert_int_equal(topology.processor_count, CPU_COUNT(&before));
    tn__topology_release(&topology);
}

#define in_fake_root(test) cmocka_unit_test_setup_teardown(test, make_root, remove_root)

int main(void) {
    const struct CMUnitTest tests[] = {
        in_fake_root(without_cgroups_there_is_no_quota),
        in_fake_root(v2_divides_the_quota_by_the_period),
        in_fake_root(v2_max_is_no_quota),
        in_fake_root(the_tightest_ancestor_counts_and_no_sibling_does),
        in_fake_root(a_container_finds_its_quota_at_the_top_of_the_mount),
        in_fake_root(v1_reads_the_cpu_controller_and_not_cpuset),
        in_fake_root(v1_minus_one_is_no_quota),
        in_fake_root(damaged_lines_and_files_are_passed_over),
        in_fake_root(v2_memory_is_the_tightest_limit_and_cached_files_count_as_room),
        in_fake_root(v1_memory_has_a_huge_number_for_no_limit),
        cmocka_unit_test(hardware_threads_of_one_core_count_once),
        cmocka_unit_test(without_cores_each_processor_is_one),
        cmocka_unit_test(threads_have_cores_of_their_own_only_if_they_take_all),
        cmocka_unit_test(each_node_has_a_team_in_proportion_to_its_cores),
        cmocka_unit_test(a_second_kind_of_memory_makes_no_team_and_too_many_nodes_make_one),
        cmocka_unit_test(efficiency_cores_are_used_only_when_the_fast_ones_are_too_few),
        cmocka_unit_test(cores_that_boost_a_little_less_are_fast_too),
        cmocka_unit_test(the_affinity_mask_bounds_the_threads_and_their_places),
        cmocka_unit_test(loading_leaves_the_mask_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
