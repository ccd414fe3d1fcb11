/* The table of ops and the random programs give the CPU's values on a GPU. */
#include "tensor/tensor.h"

#include <keel/device.h>

/* To the default device, with its strides as they are. */
static keel_tensor *moved_with_layout(keel_tensor *x) {
    keel_view view = x->view, flat = keel_view_row_major(view.storage, view.dtype,
                                                         &(keel_shape){1, {keel_view_span(&view)}});
    view.storage = keel_to_device(keel_tensor_over(x->context, &flat), NULL)->view.storage;
    return keel_tensor_over(x->context, &view);
}

#include "support/devices.h"
#include "support/op_cases.h"
#include "support/programs.h"

typedef struct table_case {
    const op_case *op;
    sample_request request;
} table_case;

static void run_case(const void *argument) {
    const table_case *self = argument;
    op_sample sample = make_sample(context, self->op, self->request, NULL);
    for (int i = 0; i < sample.count; i++) {
        sample.inputs[i] = moved_with_layout(sample.inputs[i]);
        if (keel_tensor_dtype(sample.inputs[i]) <= KEEL_F64)
            keel_set_requires_grad(sample.inputs[i], true);
    }
    show_with_gradients(apply_case(self->op, &sample), sample.count, sample.inputs);
}

static void check_table(keel_dtype dtype, double tolerance) {
    use_gpu();
    int step = case_step(24);
    for (int number = (int)dtype * 5 % step; number < op_case_count; number += step) {
        const op_case *op = &op_cases[number];
        for (int trial = 0; trial < size_or(6, 2) && (dtype <= KEEL_F64 || op->integers); trial++) {
            char what[128];
            table_case self = {op,
                               {(uint64_t)(number * 100 + trial), dtype,
                                trial == 0 ? size_or(50000, 300) : size_or(600, 60),
                                .strided = trial % 3 != 2, .coarse = dtype != KEEL_F32}};
            snprintf(what, sizeof what, "%s in %s, seed %d", op->name, keel_dtype_name(dtype),
                     (int)self.request.seed);
            check_on_both(what, run_case, &self, tolerance);
        }
    }
}

static void in_f32(void **state) {
    check_table(KEEL_F32, 8e-5);
}

static void in_bf16(void **state) {
    check_table(KEEL_BF16, 0x1p-5);
}

static void in_f16(void **state) {
    check_table(KEEL_F16, 0x1p-8);
}

static void in_f64(void **state) {
    check_table(KEEL_F64, 1e-10);
}

static void in_i64(void **state) {
    check_table(KEEL_I64, 1e-6);
}

static void run_program(const void *seed) {
    uint64_t number = *(const uint64_t *)seed;
    show(program_history(number, false, number % 4 >= 2, &(program_counts){0}));
}

/* A cast to half precision can turn a last bit into a whole step of its own. */
static void random_programs(void **state) {
    use_gpu();
    for (uint64_t seed = 1; seed <= (uint64_t)size_or(60, 9); seed += (uint64_t)case_step(60)) {
        char what[32];
        snprintf(what, sizeof what, "program %d", (int)seed);
        check_on_both(what, run_program, &seed, 1e-2);
    }
}

RUN_TESTS(TEST(in_f32), TEST(in_bf16), TEST(in_f16), TEST(in_f64), TEST(in_i64),
          TEST(random_programs))
