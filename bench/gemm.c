/* One matrix product. */
#include "workloads.h"

static keel_tensor *operands[2];

static keel_tensor *random_matrix(keel_context *context, int64_t rows, int64_t columns,
                                  bool transposed) {
    if (transposed)
        return keel_transpose(random_matrix(context, columns, rows, false), 0, 1);
    return keel_normal(context, 0, 1, keel_precision(context), KEEL_SHAPE(rows, columns));
}

static void *prepare(keel_context *context, const bench_settings *settings) {
    const int64_t *sizes = settings->shape.values;
    operands[0] = random_matrix(context, sizes[0], sizes[2], settings->transposes & 2);
    operands[1] = random_matrix(context, sizes[2], sizes[1], settings->transposes & 1);
    return operands;
}

static void step(void *state, int64_t number) {
    keel_tensor **matrices = state;
    keel_matmul(matrices[0], matrices[1]);
}

const bench_workload bench_gemm = {"gemm", prepare, step};
