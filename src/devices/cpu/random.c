/* The driver for random fills.
 *
 * A stream is a sequence of 32-bit words, in the order that keel_philox writes them. Element i uses
 * word i, or for an integer or an f64 words 2i and 2i + 1. Normal values come in pairs, from the
 * two uniform ones at their positions. Any other device must do the same. */
#include "base/philox.h"
#include "devices/cpu/cpu.h"

#include <math.h>

enum {
    CHUNK = 256,
    COST_PER_VALUE = 8
};

typedef struct random_job {
    const keel_cpu *cpu;
    const keel_launch *launch;
    uint64_t seed, stream;
} random_job;

static void make_floats(float *values, const uint32_t *words, int64_t count,
                        const keel_attributes *attributes) {
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)(int32_t)(words[i] >> 8) * 0x1p-24f;
    /* Box and Muller's transform. */
    for (int64_t i = 0; attributes->random.distribution == KEEL_NORMAL && i + 1 < count; i += 2) {
        float radius = sqrtf(-2 * logf(1 - values[i])), angle = (float)(2 * M_PI) * values[i + 1];
        values[i] = radius * cosf(angle);
        values[i + 1] = radius * sinf(angle);
    }
    float shift = (float)attributes->random.shift, scale = (float)attributes->random.scale;
    for (int64_t i = 0; i < count; i++)
        values[i] = shift + scale * values[i];
}

static double unit_double(const uint32_t *words) {
    return (double)(((uint64_t)words[1] << 32 | words[0]) >> 11) * 0x1p-53;
}

static void make_doubles(double *values, const uint32_t *words, int64_t count,
                         const keel_attributes *attributes) {
    for (int64_t i = 0; i < count; i++) {
        double value = unit_double(words + 2 * i);
        if (attributes->random.distribution == KEEL_NORMAL) {
            const uint32_t *pair = words + i / 2 * 4;
            double angle = 2 * M_PI * unit_double(pair + 2);
            value = sqrt(-2 * log(1 - unit_double(pair))) * (i % 2 == 0 ? cos(angle) : sin(angle));
        }
        values[i] = attributes->random.shift + attributes->random.scale * value;
    }
}

static void make_bools(uint8_t *restrict values, const uint32_t *restrict words, int64_t count,
                       double probability) {
    int32_t threshold = (int32_t)ceil(probability * 0x1p24);
    for (int64_t i = 0; i < count; i++)
        values[i] = (int32_t)(words[i] >> 8) < threshold;
}

static void fill_chunk(const random_job *job, int64_t first, int64_t count) {
    const keel_view *output = job->launch->outputs;
    const keel_attributes *attributes = &job->launch->attributes;
    int64_t bytes = keel_element_bytes(output->dtype), per_value = bytes == 8 ? 2 : 1,
            even = keel_round_up(count, 2);
    void *destination = keel_cpu_address(output) + first * bytes;
    uint32_t words[2 * CHUNK];
    job->cpu->kernels->random_words(words, job->seed, job->stream,
                                    (uint64_t)(first * per_value / KEEL_PHILOX_WORDS),
                                    keel_divide_up(even * per_value, KEEL_PHILOX_WORDS));
    if (output->dtype == KEEL_BOOL) {
        make_bools(destination, words, count, attributes->random.scale);
    } else if (output->dtype == KEEL_I64) {
        for (int64_t i = 0; i < count; i++)
            ((uint64_t *)destination)[i] =
                (uint64_t)attributes->random.low +
                keel_random_below(words + 2 * i, attributes->random.range);
    } else if (output->dtype == KEEL_F64) {
        make_doubles(destination, words, count, attributes);
    } else {
        float values[CHUNK];
        make_floats(values, words, even, attributes);
        keel_cpu_convert(job->cpu, destination, output->dtype, 1, values, KEEL_F32, 1, count);
    }
}

static void run_part(void *argument, keel_range range, int thread) {
    const random_job *job = argument;
    for (int64_t first = range.begin; first < range.end; first += CHUNK)
        fill_chunk(job, first, keel_smaller(CHUNK, range.end - first));
}

void keel_cpu_random(keel_cpu *cpu, const keel_launch *launch) {
    const uint64_t *state = (const uint64_t *)keel_cpu_address(launch->inputs);
    random_job job = {cpu, launch, state[0], state[1] + launch->attributes.random.stream};
    int64_t count = keel_shape_count(&launch->outputs->shape);
    keel_cpu_run(cpu, count * COST_PER_VALUE, count, CHUNK, run_part, &job);
}
