/* Adding up the sums that tasks have taken apart. */
#include "devices/cpu/cpu.h"

enum {
    AT_ONCE = 2048
};

typedef struct slices_job {
    keel_arithmetic add;
    char *total;
    const char *slices;
    int64_t count, length, bytes;
} slices_job;

static void add_some(void *argument, keel_range values, int thread) {
    const slices_job *job = argument;
    for (int64_t first = values.begin; first < values.end; first += AT_ONCE) {
        char *total = job->total + first * job->bytes;
        for (int64_t slice = 0; slice < job->count; slice++)
            job->add(total,
                     (keel_stream[]){{total, 1},
                                     {job->slices + (slice * job->length + first) * job->bytes, 1}},
                     keel_smaller(AT_ONCE, values.end - first));
    }
}

void keel_add_slices(const keel_cpu *cpu, keel_dtype dtype, char *total, const char *slices,
                     int64_t count, int64_t length) {
    slices_job job = {keel_cpu_kernels(cpu, dtype)->arithmetic[KEEL_CODE_ADD],
                      total,
                      slices,
                      count,
                      length,
                      keel_element_bytes(dtype)};
    if (count > 0)
        keel_cpu_run(cpu, count * length, length, KEEL_MAX_LANES, add_some, &job);
}
