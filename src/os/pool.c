/* Each thread has a counter over its share of the pieces, which any thread may draw from: the owner
 * from the front, and others from the back. One counter for all would move a cache line between
 * cores for every piece, and give a thread other data in every job. */
#include "os/pool.h"

#include "base/float_mode.h"
#include "os/clock.h"

#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

/* Long enough to bridge the serial work between two kernels, short enough to leave an idle host
 * program its cores. */
#define SPIN_SECONDS 200e-6
/* A worker that runs out of pieces waits this long for the others before those seconds start. The
 * next job follows the last piece at once, and waking a core can take longer than that job does. */
#define STRAGGLER_SECONDS 5e-3
/* A worker that has to share its core holds up every job whose piece it is put aside with. So if it
 * gets less than this share of a core over such a time awake, it stays away for as long, and each
 * further time for twice as long. */
#define LEAST_SHARE_OF_A_CORE 0.65
#define WATCHED_SECONDS 0.032 /* some systems count a thread's time in steps of 0.01 */
#define LONGEST_REST_SECONDS 0.5

enum {
    SPINS_PER_CHECK = 128,
    MOST_PIECES_AT_ONCE = 16,
    WOKEN_BY_EACH = 4, /* so the wake-up of 64 threads is three steps deep */
    PIECE_BITS = 25
};

/* The pieces of a share that no thread has taken, and how many threads may help with them. */
typedef struct counter {
    int begin, end, helpers;
} counter;

/* What a hand-over touches shares one cache line. A thread reads the job only while it holds a
 * piece, so the job cannot end, or be replaced, meanwhile. */
typedef struct seat {
    _Alignas(KEEL_ALIGNMENT) _Atomic uint64_t untaken; /* a counter */
    atomic_int unfinished;
    atomic_bool asleep, rests, quits;
    keel_job job;
    void *argument;
    keel_shares shares;

    keel_pool *pool;
    bool started;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    double watched_from, used_before, rest; /* in seconds; the first leaves out sleep */
} seat;

struct keel_pool {
    keel_memory *memory;
    int threads;
    pid_t process; /* where the workers run; 0 before they start */
    atomic_int sleepers;
    _Alignas(KEEL_ALIGNMENT) atomic_int busy_threads; /* of the job that has not ended; or 0 */
    seat seats[];                                     /* the first is the caller's */
};

static uint64_t as_word(counter pieces) {
    return ((uint64_t)pieces.helpers << PIECE_BITS | (uint64_t)pieces.end) << PIECE_BITS |
           (uint64_t)pieces.begin;
}

static counter as_counter(uint64_t word) {
    const uint64_t field = (1u << PIECE_BITS) - 1;
    return (counter){(int)(word & field), (int)(word >> PIECE_BITS & field),
                     (int)(word >> 2 * PIECE_BITS)};
}

/* Half of what is left, so that the last pieces go one by one and the threads end together. The
 * range is empty if there is nothing for that thread. */
static keel_range take(seat *owner, int thread, bool is_own) {
    for (uint64_t word = atomic_load(&owner->untaken);;) {
        counter left = as_counter(word);
        if (left.begin == left.end || (!is_own && thread >= left.helpers))
            return (keel_range){0, 0};
        int count =
            (int)keel_smaller(keel_larger((left.end - left.begin) / 2, 1), MOST_PIECES_AT_ONCE);
        int first = is_own ? left.begin : left.end - count;
        left.begin += is_own ? count : 0;
        left.end -= is_own ? 0 : count;
        if (atomic_compare_exchange_weak(&owner->untaken, &word, as_word(left)))
            return (keel_range){first, first + count};
    }
}

static void run_pieces(seat *owner, keel_range pieces, int thread) {
    const keel_shares *shares = &owner->shares;
    keel_range tasks = keel_share(shares->tasks, shares->unit, pieces.begin, shares->pieces);
    if (pieces.end > pieces.begin + 1)
        tasks.end = keel_share(shares->tasks, shares->unit, pieces.end - 1, shares->pieces).end;
    owner->job(owner->argument, tasks, thread);
    atomic_fetch_sub_explicit(&owner->unfinished, (int)(pieces.end - pieces.begin),
                              memory_order_release);
}

static void wake(seat *sleeper) {
    pthread_mutex_lock(&sleeper->lock);
    atomic_store(&sleeper->asleep, false);
    pthread_cond_signal(&sleeper->wake);
    pthread_mutex_unlock(&sleeper->lock);
}

static void wake_followers(keel_pool *pool, int thread, int threads) {
    for (int i = thread * WOKEN_BY_EACH + 1; i <= (thread + 1) * WOKEN_BY_EACH && i < threads; i++)
        if (atomic_load(&pool->seats[i].asleep))
            wake(&pool->seats[i]);
        else if (atomic_load(&pool->seats[i].rests))
            wake_followers(pool, i, threads);
}

/* Returns whether there was anything to help with. */
static bool help_others(keel_pool *pool, int thread, int threads) {
    bool has_helped = false;
    for (int i = 1; i < threads; i++) {
        seat *owner = &pool->seats[(thread + i) % threads];
        for (keel_range pieces; (pieces = take(owner, thread, false)).end > 0; has_helped = true)
            run_pieces(owner, pieces, thread);
    }
    return has_helped;
}

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static bool is_wanted(seat *self) {
    counter left = as_counter(atomic_load(&self->untaken));
    return left.begin < left.end || atomic_load(&self->quits);
}

static void await_job(seat *self) {
    keel_pool *pool = self->pool;
    double start = keel_seconds(), deadline = start + SPIN_SECONDS;
    for (double now = start; now < deadline;) {
        for (int spin = 0; spin < SPINS_PER_CHECK; spin++) {
            if (is_wanted(self))
                return;
            relax();
        }
        sched_yield();
        now = keel_seconds();
        if (atomic_load_explicit(&pool->busy_threads, memory_order_relaxed) > 0 &&
            now < start + STRAGGLER_SECONDS)
            deadline = now + SPIN_SECONDS;
    }

    /* A waker looks for sleepers after the job is posted, and this thread does the reverse, so at
     * least one of them sees the other. It wakes on any signal: even if others have taken its
     * pieces by then, the next job is probably near. */
    self->watched_from -= keel_seconds();
    pthread_mutex_lock(&self->lock);
    atomic_fetch_add(&pool->sleepers, 1);
    atomic_store(&self->asleep, true);
    while (atomic_load(&self->asleep) && !is_wanted(self))
        pthread_cond_wait(&self->wake, &self->lock);
    atomic_store(&self->asleep, false);
    atomic_fetch_sub(&pool->sleepers, 1);
    pthread_mutex_unlock(&self->lock);
    self->watched_from += keel_seconds();
}

static double used_seconds(void) {
    struct timespec used = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (double)used.tv_sec + 1e-9 * (double)used.tv_nsec;
}

static void rest_until(seat *self, double end) {
    struct timespec until = {(time_t)end, (long)(1e9 * (end - (double)(time_t)end))};
    pthread_mutex_lock(&self->lock);
    atomic_store(&self->rests, true);
    while (!atomic_load(&self->quits) &&
           pthread_cond_timedwait(&self->wake, &self->lock, &until) == 0)
        continue;
    atomic_store(&self->rests, false);
    pthread_mutex_unlock(&self->lock);
}

static void rest_if_crowded(seat *self) {
    double now = keel_seconds(), awake = now - self->watched_from;
    if (awake < WATCHED_SECONDS)
        return;
    bool is_crowded = used_seconds() - self->used_before < LEAST_SHARE_OF_A_CORE * awake;
    self->rest = is_crowded ? fmin(fmax(2 * self->rest, WATCHED_SECONDS), LONGEST_REST_SECONDS)
                            : self->rest / 2;
    if (is_crowded)
        rest_until(self, now + self->rest);
    self->watched_from = keel_seconds();
    self->used_before = used_seconds();
}

static void *work(void *argument) {
    seat *self = argument;
    keel_pool *pool = self->pool;
    int thread = (int)(self - pool->seats);
    keel_flush_denormals();
    self->watched_from = keel_seconds();
    self->used_before = self->rest = 0;
    while (!atomic_load(&self->quits)) {
        await_job(self);
        if (atomic_load(&pool->sleepers) > 0)
            wake_followers(pool, thread, atomic_load(&pool->busy_threads));
        keel_shares shares = {0};
        for (keel_range pieces; (pieces = take(self, thread, true)).end > 0;) {
            shares = self->shares;
            run_pieces(self, pieces, thread);
        }
        if (shares.pieces > shares.threads)
            help_others(pool, thread, shares.threads);
        rest_if_crowded(self);
    }
    return NULL;
}

/* Also called in the child of a fork, where the old threads and their locks are gone. */
static void start_workers(keel_pool *pool) {
    atomic_store(&pool->sleepers, 0);
    pthread_condattr_t steady;
    pthread_condattr_init(&steady);
    pthread_condattr_setclock(&steady, CLOCK_MONOTONIC);
    for (seat *each = pool->seats + 1; each < pool->seats + pool->threads; each++) {
        each->pool = pool;
        atomic_store(&each->asleep, false);
        atomic_store(&each->rests, false);
        pthread_mutex_init(&each->lock, NULL);
        pthread_cond_init(&each->wake, &steady);
    }
    pthread_condattr_destroy(&steady);
    /* Workers inherit this mask, so the host's signal handlers never run on them. */
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    for (seat *each = pool->seats + 1; each < pool->seats + pool->threads; each++) {
        each->started = pthread_create(&each->thread, NULL, work, each) == 0;
        if (!each->started)
            atomic_store(&each->rests, true);
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pool->process = getpid();
}

/* getpid is a system call, so it is asked only on paths that are slow anyway. */
static void restart_after_fork(keel_pool *pool) {
    if (pool->process != getpid())
        start_workers(pool);
}

keel_pool *keel_pool_new(keel_memory *memory, int threads) {
    keel_pool *pool =
        keel_allocate_zeroed(memory, 1, sizeof *pool + (size_t)threads * sizeof(seat));
    if (pool) {
        pool->memory = memory;
        pool->threads = threads;
    }
    return pool;
}

void keel_pool_free(keel_pool *pool) {
    if (!pool)
        return;
    int threads = pool->process == getpid() ? pool->threads : 0;
    for (int i = 1; i < threads; i++) {
        atomic_store(&pool->seats[i].quits, true);
        wake(&pool->seats[i]);
    }
    for (int i = 1; i < threads; i++) {
        if (pool->seats[i].started)
            pthread_join(pool->seats[i].thread, NULL);
        pthread_cond_destroy(&pool->seats[i].wake);
        pthread_mutex_destroy(&pool->seats[i].lock);
    }
    keel_free(pool->memory, pool);
}

int keel_pool_threads(const keel_pool *pool) {
    return pool->threads;
}

/* From the last seat back, so that a thread that finds its pieces knows that its followers have
 * theirs. With one piece each, looking at every seat would cost the workers more than it gains. */
static void post(keel_pool *pool, keel_shares shares, keel_job job, void *argument) {
    for (int thread = shares.threads - 1; thread >= 0; thread--) {
        seat *each = &pool->seats[thread];
        keel_range share = keel_share(shares.pieces, 1, thread, shares.threads);
        counter pieces = {(int)share.begin, (int)share.end,
                          shares.pieces > shares.threads ? shares.threads : 1};
        each->job = job;
        each->argument = argument;
        each->shares = shares;
        atomic_store_explicit(&each->unfinished, pieces.end - pieces.begin, memory_order_relaxed);
        atomic_store_explicit(&each->untaken, as_word(pieces), memory_order_release);
    }
}

static void await_end(seat *owner) {
    for (unsigned spin = 1; atomic_load_explicit(&owner->unfinished, memory_order_acquire) > 0;
         spin++) {
        relax();
        if (spin % (8 * SPINS_PER_CHECK) == 0)
            sched_yield();
    }
}

void keel_pool_run(keel_pool *pool, keel_shares shares, keel_job job, void *argument) {
    if (shares.threads == 1) {
        job(argument, (keel_range){0, shares.tasks}, 0);
        return;
    }
    if (pool->process == 0)
        start_workers(pool);
    atomic_store_explicit(&pool->busy_threads, shares.threads, memory_order_relaxed);
    post(pool, shares, job, argument);
    keel_range pieces = take(pool->seats, 0, true);
    if (atomic_load(&pool->sleepers) > 0) {
        restart_after_fork(pool);
        wake_followers(pool, 0, shares.threads);
    }
    for (; pieces.end > 0; pieces = take(pool->seats, 0, true))
        run_pieces(pool->seats, pieces, 0);
    bool has_helped = help_others(pool, 0, shares.threads);
    for (int thread = 0; thread < shares.threads; thread++)
        await_end(&pool->seats[thread]);
    atomic_store_explicit(&pool->busy_threads, 0, memory_order_relaxed);
    if (has_helped)
        restart_after_fork(pool);
}
