/* The machine's limits: its peak rate of multiply-adds in f32 and bf16, and its memory bandwidth.
 * Compile it with -march=native -ffp-contract=fast -fopenmp; OMP_NUM_THREADS steers it. */
#include "../measure.h"

#include <stdio.h>
#include <string.h>

#if defined(__AVX512F__)
enum {
    VECTOR_BYTES = 64,
    CHAINS = 24
};
#elif defined(__AVX__)
enum {
    VECTOR_BYTES = 32,
    CHAINS = 12
};
#else
enum {
    VECTOR_BYTES = 16,
    CHAINS = 24
};
#endif

#ifdef __AVX512BF16__
#include <immintrin.h>
#endif

enum {
    ROUNDS = 200000,
    STREAM_FLOATS = 64 << 20
};

typedef float vector __attribute__((vector_size(VECTOR_BYTES)));

static volatile float source = 0.37f, sink;
static int threads;

/* The operands have busy bits, as real data does: zeros draw less power and clock higher. */
static inline __attribute__((always_inline)) void run_chains(bool pairs) {
    vector a, b, sums[CHAINS];
    for (size_t lane = 0; lane < sizeof a / sizeof a[0]; lane++) {
        a[lane] = source * (float)(lane + 1);
        b[lane] = source / (float)(lane + 3);
    }
    for (int chain = 0; chain < CHAINS; chain++)
        sums[chain] = a * (float)chain;
    for (int round = 0; round < ROUNDS; round++) {
#pragma GCC unroll 24
        for (int chain = 0; chain < CHAINS; chain++) {
#ifdef __AVX512BF16__
            if (pairs)
                sums[chain] = (vector)_mm512_dpbf16_ps(sums[chain], (__m512bh)a, (__m512bh)b);
#endif
            if (!pairs)
                sums[chain] = sums[chain] * b + a;
        }
    }
    for (int chain = 0; chain < CHAINS; chain++)
        sink += sums[chain][0];
}

static bool multiply_add(void *pairs, int64_t number) {
    threads = 0;
#pragma omp parallel reduction(+ : threads)
    {
        threads++;
        if (*(const bool *)pairs)
            run_chains(true);
        else
            run_chains(false);
    }
    return true;
}

static double peak_gflops(bool pairs) {
    double ms = bench_median_ms(multiply_add, NULL, &pairs, 0.5);
    return (pairs ? 4.0 : 2.0) * threads * ROUNDS * CHAINS * VECTOR_BYTES / sizeof(float) / ms /
           1e6;
}

/* Reads and writes each value once, as an optimizer does. */
static bool stream(void *state, int64_t number) {
    float *values = state;
#pragma omp parallel for
    for (int i = 0; i < STREAM_FLOATS; i++)
        values[i] += 1;
    return true;
}

/* Only reads, as generating does. */
static bool read_through(void *state, int64_t number) {
    const float *values = state;
    float total = 0;
#pragma omp parallel for simd reduction(+ : total)
    for (int i = 0; i < STREAM_FLOATS; i++)
        total += values[i];
    sink = total;
    return true;
}

static double gigabytes_a_second(bool (*pass)(void *, int64_t), float *values) {
    return (double)sizeof(float) * STREAM_FLOATS / bench_median_ms(pass, NULL, values, 0.5) / 1e6;
}

int main(void) {
    float *values = malloc(STREAM_FLOATS * sizeof(float));
    if (!values)
        return 1;
    /* A host may keep pages that are alike as one, which would then be read from the cache. */
    for (int i = 0; i < STREAM_FLOATS; i++)
        values[i] = (float)i;
    printf("{\"f32\": %.1f", peak_gflops(false));
#ifdef __AVX512BF16__
    printf(", \"bf16\": %.1f", peak_gflops(true));
#endif
    printf(", \"bandwidth\": %.1f", 2 * gigabytes_a_second(stream, values));
    printf(", \"reading\": %.1f}\n", gigabytes_a_second(read_through, values));
    free(values);
    return 0;
}
