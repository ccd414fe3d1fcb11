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
    THREADS = 5,
    MANY_THREADS = 64,
    MOST_TASKS = 3000
};

static keel_error error;
static keel_memory memory = {keel_system_allocate, keel_system_release, NULL, &error};

typedef struct tally {
    keel_shares shares;
    int runs[MOST_TASKS];
    atomic_bool in_use[MANY_THREADS], is_wrong;
} tally;

static void count_tasks(void *argument, keel_range tasks, int thread) {
    tally *self = argument;
    if (thread >= self->shares.threads || atomic_exchange(&self->in_use[thread], true) ||
        tasks.begin % self->shares.unit != 0 || tasks.begin >= tasks.end)
        self->is_wrong = true;
    for (int64_t task = tasks.begin; task < tasks.end; task++)
        self->runs[task]++;
    if (tasks.begin % 7 == 0)
        sched_yield();
    self->in_use[thread] = false;
}

static bool runs_each_task_once(keel_pool *pool, keel_shares shares) {
    tally self = {.shares = shares};
    keel_pool_run(pool, shares, count_tasks, &self);
    for (int64_t task = 0; task < MOST_TASKS; task++)
        self.is_wrong |= self.runs[task] != (task < shares.tasks);
    return !self.is_wrong;
}

static void every_task_runs_once_whether_workers_spin_or_sleep(void **state) {
    uint64_t seed = 1;
    for (int threads = THREADS; threads <= MANY_THREADS; threads += MANY_THREADS - THREADS) {
        keel_pool *pool = keel_pool_new(&memory, threads);
        for (int job = 0; job < 4000 / threads; job++) {
            keel_shares shares = {.threads = 1 + (int)draw(&seed, threads), .unit = 1 + job % 5};
            shares.pieces = shares.threads + (job % 3 ? (int)draw(&seed, 200) : 0);
            shares.tasks = shares.pieces * shares.unit + (int64_t)draw(&seed, 1000);
            assert_true(runs_each_task_once(pool, shares));
            if (job % 20 == 0)
                usleep((useconds_t)draw(&seed, 1000));
        }
        keel_pool_free(pool);
    }
    keel_memory_trim(&memory);
}

/* Whoever has task `stuck` goes on only when all the tasks that it does not hold are done. */
typedef struct holdup {
    int64_t stuck, tasks;
    atomic_llong done;
    int64_t held;
} holdup;

static void hold_up(void *argument, keel_range tasks, int thread) {
    holdup *self = argument;
    self->done += tasks.end - tasks.begin;
    if (tasks.begin > self->stuck || tasks.end <= self->stuck)
        return;
    self->held = tasks.end - tasks.begin;
    while (self->done < self->tasks)
        sched_yield();
}

static void others_take_the_pieces_of_a_thread_that_is_held_up(void **state) {
    keel_pool *pool = keel_pool_new(&memory, 2);
    for (int64_t stuck = 0; stuck <= 100; stuck += 100) {
        holdup self = {.stuck = stuck, .tasks = 200};
        keel_pool_run(pool, (keel_shares){200, 1, 200, 2}, hold_up, &self);
        assert_in_range(self.held, 1, 50);
    }
    keel_pool_free(pool);
    keel_memory_trim(&memory);
}

/* It can end only if all of its tasks run at the same time. */
static void meet(void *missing, keel_range tasks, int thread) {
    atomic_fetch_sub((atomic_int *)missing, 1);
    while (atomic_load((atomic_int *)missing) > 0)
        sched_yield();
}

static void run_meeting(keel_pool *pool) {
    atomic_int missing = keel_pool_threads(pool);
    keel_pool_run(pool, keel_task_each(keel_pool_threads(pool)), meet, &missing);
}

static long voluntary_switches(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
}

static void idle_workers_sleep_and_wake_for_the_next_job(void **state) {
    keel_pool *pool = keel_pool_new(&memory, MANY_THREADS);
    for (int round = 0; round < 3; round++) {
        long before = voluntary_switches(), naps = 0;
        run_meeting(pool);
        /* Each nap is one switch, and so is each worker that goes to sleep. */
        while (voluntary_switches() - before - naps < MANY_THREADS - 1) {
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
            bool ok = runs_each_task_once(pool, keel_task_each(THREADS));
            run_meeting(pool);
            keel_pool_free(pool);
            _exit(!ok);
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

static void the_threads_of_one_core_have_the_same_first_sibling(void **state) {
    write_text("cpu1/topology/thread_siblings_list", "0-1\n");
    write_text("cpu2/topology/thread_siblings_list", "2,34\n");
    write_text("cpu34/topology/thread_siblings_list", "2,34\n");
    assert_int_equal(keel_first_sibling(scratch_folder(), 1), 0);
    assert_int_equal(keel_first_sibling(scratch_folder(), 2), 2);
    assert_int_equal(keel_first_sibling(scratch_folder(), 34), 2);
    assert_int_equal(keel_first_sibling(scratch_folder(), 7), 7);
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

RUN_TESTS(TEST(every_task_runs_once_whether_workers_spin_or_sleep),
          TEST(others_take_the_pieces_of_a_thread_that_is_held_up),
          TEST(the_threads_of_one_core_have_the_same_first_sibling),
          TEST(idle_workers_sleep_and_wake_for_the_next_job),
          TEST(the_child_of_a_fork_computes_on_threads_of_its_own),
          TEST(a_container_quota_limits_the_cores), TEST(the_affinity_mask_limits_the_cores))
