/* The loop nest of a matrix product, for one thread.
 *
 * A block of the right operand is packed to stay in the second-level cache, and strips of a few
 * rows of the left pass over it. The left operand is read where it lies when that suits the
 * microkernel. Threads share nothing, so they never wait for each other. The blocks along k follow
 * from the shapes alone, so the bits do not depend on the thread count. */
#ifndef KEEL_DEVICES_CPU_GEMM_H
#define KEEL_DEVICES_CPU_GEMM_H

#include "devices/cpu/cpu.h"

typedef struct keel_gemm {
    const keel_gemm_kernels *kernels;
    keel_dtype dtype; /* of the sums: f32 or f64 */
    bool thin;        /* the right operand is not packed */
    bool direct;      /* the left one is not */
    bool staged;      /* sums collect in scratch, and go to a `finish` function */
    int64_t depth_block, column_block, row_block;
    int64_t left_stride; /* of its packed rows, in words */
    int64_t right_bytes, left_bytes, stage_bytes;
} keel_gemm;

/* Takes finished sums: `rows` rows, `stride` elements apart, that belong at (row, column). */
typedef void (*keel_gemm_finish)(void *user, char *sums, int64_t stride, keel_range rows,
                                 keel_range columns);

typedef struct keel_gemm_target {
    char *data; /* unless staged: the result, with contiguous rows */
    int64_t stride;
    keel_gemm_finish finish;
    void *user;
} keel_gemm_target;

/* Chooses the kernels and the blocks along k. */
keel_gemm keel_gemm_choose(const keel_cpu *cpu, const keel_panel *a, const keel_panel *b,
                           bool staged);

/* Chooses the other blocks, for parts of at most this size. Returns the scratch that each needs. */
int64_t keel_gemm_fit(keel_gemm *gemm, const keel_cpu *cpu, int64_t depth, int64_t rows,
                      int64_t columns);

/* Computes some rows and columns of a x b. */
void keel_gemm_run(const keel_gemm *gemm, const keel_panel *a, const keel_panel *b, keel_range rows,
                   keel_range columns, const keel_gemm_target *target, char *scratch);

#endif
