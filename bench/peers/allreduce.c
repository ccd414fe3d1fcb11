/* What libkeel-mpi takes to sum a bucket of 4 MiB, and to sum one value, as one JSON object. */
#include "../measure.h"

#include <keel/mpi.h>

#include <stdio.h>

static const keel_communicator *world;

enum {
    BUCKET_FLOATS = 1 << 20
};

static bool sum(void *count, int64_t number) {
    static float values[BUCKET_FLOATS];
    bool ended;
    return !world->start_all_reduce(world->user, values, *(const int *)count, KEEL_F32,
                                    KEEL_COMBINE_SUM) &&
           !world->advance(world->user, true, &ended);
}

static bool is_early(void *unused, bool by_the_clock) {
    return !world->broadcast(world->user, &by_the_clock, sizeof by_the_clock, 0) && by_the_clock;
}

int main(void) {
    world = keel_mpi_world();
    if (world->failure)
        return fprintf(stderr, "%s\n", world->failure) > 0;
    double bucket_ms = bench_median_ms(sum, is_early, &(int){BUCKET_FLOATS}, 0.3),
           value_ms = bench_median_ms(sum, is_early, &(int){1}, 0.1), ranks = (double)world->ranks;
    double bytes = 2 * (ranks - 1) / ranks * sizeof(float) * BUCKET_FLOATS;
    if (world->rank == 0)
        printf("{\"bandwidth\": %.4g, \"latency_ms\": %.4g}\n", bytes / bucket_ms / 1e6, value_ms);
    world->release(world->user);
    return 0;
}
