/* The loop nest of a matrix product, for one thread.
 *
 * A block of the right operand is packed to stay in the second-level cache, and strips of a few
 * rows of the left pass over it, while the next block is fetched. The left operand is read where it
 * lies when that suits the microkernel. With few rows it stays in the cache instead, packed once,
 * and the right one goes by in narrow blocks, unpacked where it can be.
 *
 * Threads share nothing, so they never wait for each other. The blocks along k follow from the
 * shapes alone, so the bits do not depend on the thread count. */
#ifndef KEEL_DEVICES_CPU_GEMM_H
#define KEEL_DEVICES_CPU_GEMM_H

#include "devices/cpu/cpu.h"

typedef struct keel_gemm {
    const keel_gemm_kernels *kernels;
    keel_dtype dtype;   /* of the sums: f32 or f64 */
    bool thin;          /* the right operand is not packed */
    const char *packed; /* it is packed already, whole; or NULL */
    bool direct;        /* the left one is not packed */
    bool resident;      /* all of a thread's rows of it stay in the cache */
    bool keeps_left;    /* they are packed once for a group of blocks, and not for each */
    bool staged;        /* sums collect in scratch, and go to a `finish` function */
    int64_t depth_block, row_block;
    int64_t column_group, column_block; /* k goes through its blocks once for each group */
    int64_t left_stride;                /* of its packed rows, in words */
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
    bool *nonfinite;  /* if not NULL, it is set when a sum is not finite */
    bool accumulates; /* unless staged: the product is added to the result */
} keel_gemm_target;

/* Chooses the kernels and the blocks along k, which are all that packing the right operand needs.
 */
keel_gemm keel_gemm_choose(const keel_cpu *cpu, const keel_panel *b, bool thin);

/* Chooses the rest, for parts of at most this size. Returns the scratch that each needs. */
int64_t keel_gemm_fit(keel_gemm *gemm, const keel_cpu *cpu, const keel_panel *a, int64_t rows,
                      int64_t columns);

/* A bound on that for any product that is not staged. */
int64_t keel_gemm_most_scratch(const keel_cpu *cpu, keel_dtype dtype);

/* Whether the microkernel can read the left operand where it lies. */
bool keel_gemm_reads_directly(const keel_gemm *gemm, const keel_panel *a);

/* Computes some rows and columns of a x b. If b is packed, the columns begin at a whole panel. */
void keel_gemm_run(const keel_gemm *gemm, const keel_panel *a, const keel_panel *b, keel_range rows,
                   keel_range columns, const keel_gemm_target *target, char *scratch);

/* All of a product that is not staged, on this thread, in the most scratch that there can be. */
void keel_gemm_whole(const keel_cpu *cpu, const keel_panel *a, const keel_panel *b,
                     const keel_gemm_target *target, char *scratch);

/* The size of all of b when packed, and packing some of its columns, from a whole panel on. */
int64_t keel_gemm_packed_bytes(const keel_gemm *gemm, const keel_panel *b);
void keel_gemm_pack(const keel_gemm *gemm, const keel_panel *b, keel_range columns, char *packed);

#endif
