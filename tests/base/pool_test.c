/* The thread pool, and the count of cores. */
#include "os/cores.h"
#include "os/pages.h"
#include "os/pool.h"
#include "support/harness.h"

#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    THREADS = 5
};

static keel_error error;
static keel_memory memory = {keel_system_allocate, keel_system_release, NULL, &error};

static void count_part(void *counts, int part, int parts) {
    ((int *)counts)[part] += parts;
}

static void every_part_runs_once_whether_workers_spin_or_sleep(void **state) {
    keel_pool *pool = keel_pool_new(&memory, THREADS);
    uint64_t seed = 1;
    int counts[THREADS] = {0}, expected[THREADS] = {0};
    for (int job = 0; job < 5000; job++) {
        int parts = 1 + (int)draw(&seed, THREADS);
        keel_pool_run(pool, parts, count_part, counts);
        for (int part = 0; part < parts; part++)
            expected[part] += parts;
        assert_memory_equal(counts, expected, sizeof counts);
        if (job % 100 == 0)
            usleep((useconds_t)draw(&seed, 1000));
    }
    keel_pool_free(pool);
    keel_memory_trim(&memory);
}

/* It can end only if all of its parts run at the same time. */
static void meet(void *arrived, int part, int parts) {
    atomic_fetch_add((atomic_int *)arrived, 1);
    while (atomic_load((atomic_int *)arrived) < parts)
        sched_yield();
}

static void run_meeting(keel_pool *pool) {
    atomic_int arrived = 0;
    keel_pool_run(pool, THREADS, meet, &arrived);
}

static long voluntary_switches(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
}

static void idle_workers_sleep_and_wake_for_the_next_job(void **state) {
    keel_pool *pool = keel_pool_new(&memory, THREADS);
    for (int round = 0; round < 3; round++) {
        long before = voluntary_switches(), naps = 0;
        run_meeting(pool);
        /* Each nap is one switch, and so is each worker that goes to sleep. */
        while (voluntary_switches() - before - naps < THREADS - 1) {
            assert_true(naps++ < 10000);
            usleep(1000);
        }
    }
    keel_pool_free(pool);
    keel_memory_trim(&memory);
}

static void the_child_of_a_fork_computes_on_threads_of_its_own(void **state) {
#if defined(__has_feature)
#if __has_feature(thread_sanitizer)
    skip(); /* ThreadSanitizer does not allow threads after a fork. */
#endif
#endif
    if (getenv("KEEL_TEST_EMULATED"))
        skip(); /* Nor does qemu-user. */
    keel_pool *pool = keel_pool_new(&memory, THREADS);
    for (int asleep = 0; asleep < 2; asleep++) {
        run_meeting(pool);
        usleep(asleep ? 20000 : 0);
        pid_t child = fork();
        if (child == 0) {
            alarm(60);
            int counts[THREADS] = {0};
            keel_pool_run(pool, THREADS, count_part, counts);
            run_meeting(pool);
            keel_pool_free(pool);
            _exit(counts[THREADS - 1] != THREADS);
        }
        int status = -1;
        waitpid(child, &status, 0);
        assert_int_equal(status, 0);
    }
    keel_pool_free(pool);
    keel_memory_trim(&memory);
}

static void write_text(const char *name, const char *text) {
    write_file(name, text, strlen(text));
}

static int quota_of(const char *membership) {
    char mount[PATH_MAX];
    snprintf(mount, sizeof mount, "%s/cgroup", scratch_folder());
    return keel_cgroup_cores(write_file("membership", membership, strlen(membership)), mount);
}

static void a_container_quota_limits_the_cores(void **state) {
    write_text("cgroup/free/cpu.max", "max 100000\n");
    assert_int_equal(quota_of("0::/free\n"), 0);
    write_text("cgroup/pod/cpu.max", "200000 100000\n");
    write_text("cgroup/pod/app/cpu.max", "6400000 100000\n");
    assert_int_equal(quota_of("0::/pod/app\n"), 2);
    write_text("cgroup/cpu/old/cpu.cfs_quota_us", "250000\n");
    write_text("cgroup/cpu/old/cpu.cfs_period_us", "100000\n");
    write_text("cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    write_text("cgroup/cpu/cpu.cfs_period_us", "100000\n");
    assert_int_equal(quota_of("4:cpuset:/pod\n3:cpu,cpuacct:/old\n0::/\n"), 3);
    assert_int_equal(quota_of("4:cpuset:/old\n3:cpu:/\n"), 0);
    write_text("cgroup/cpu.max", "50000 100000\n");
    assert_int_equal(quota_of("0::/only/the/host/has/this\n"), 1);
}

static void the_affinity_mask_limits_the_cores(void **state) {
    cpu_set_t all, one;
    sched_getaffinity(0, sizeof all, &all);
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    keel_context *confined = keel_context_new(NULL);
    sched_setaffinity(0, sizeof all, &all);
    assert_int_equal(keel_context_threads(confined), 1);
    keel_context_free(confined);
}

RUN_TESTS(TEST(every_part_runs_once_whether_workers_spin_or_sleep),
          TEST(idle_workers_sleep_and_wake_for_the_next_job),
          TEST(the_child_of_a_fork_computes_on_threads_of_its_own),
          TEST(a_container_quota_limits_the_cores), TEST(the_affinity_mask_limits_the_cores))
