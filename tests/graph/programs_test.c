/* Seeded random programs give the same values, gradients and effects under replay as they do
 * eagerly. */
#include "support/op_cases.h"
#include "support/programs.h"
#include "support/steps.h"

static program_counts compare_programs(bool drifts, uint64_t *count) {
    program_counts counts = {0};
    const char *asked = getenv("KEEL_TEST_PROGRAMS");
    *count = asked ? strtoull(asked, NULL, 10) : getenv("KEEL_TEST_EMULATED") ? 75 : 750;
    for (uint64_t seed = drifts * *count; seed < (1U + drifts) * *count; seed++) {
        char what[32];
        snprintf(what, sizeof what, "program %d", (int)seed);
        keel_scope scope = keel_scope_begin(context);
        keel_set_precision(context, seed % 7 == 0   ? KEEL_BF16
                                    : seed % 7 == 1 ? KEEL_F16
                                                    : KEEL_F32);
        check_same(what, program_history(seed, false, drifts, &counts),
                   program_history(seed, true, drifts, &counts), 1e-4);
        keel_scope_end(scope);
    }
    return counts;
}

static void random_programs_replay_as_they_run_eagerly(void **state) {
    uint64_t programs;
    program_counts counts = compare_programs(false, &programs);
    assert_in_range(counts.kernels, 1, counts.traced_kernels / 2);
}

static void random_programs_whose_numbers_drift_mostly_keep_their_plan(void **state) {
    uint64_t programs;
    program_counts counts = compare_programs(true, &programs);
    assert_in_range(counts.plans, programs, 3 * programs / 2);
}

typedef struct table_call {
    const op_case *op;
    op_sample sample;
} table_call;

static void run_case(keel_tensor *const *inputs, keel_tensor **outputs, void *user) {
    table_call call = *(const table_call *)user;
    for (int i = 0; i < call.sample.count; i++)
        call.sample.inputs[i] = keel_tensor_dtype(inputs[i]) == KEEL_F32
                                    ? keel_set_requires_grad(keel_detach(inputs[i]), true)
                                    : inputs[i];
    outputs[0] = apply_case(call.op, &call.sample);
    if (keel_requires_grad(outputs[0]))
        keel_backward_with(outputs[0], outputs[0]);
    for (int i = 0; i < call.sample.count; i++)
        outputs[1 + i] = keel_grad(call.sample.inputs[i]);
}

static void every_op_of_the_table_replays(void **state) {
    for (int trial = 0; trial < 9 * op_case_count; trial++) {
        keel_scope scope = keel_scope_begin(context);
        keel_set_precision(context, (keel_dtype)(trial % 3));
        const op_case *op = &op_cases[trial / 9];
        table_call call = {
            op,
            make_sample(context, op,
                        (sample_request){(uint64_t)trial, KEEL_F32, 3000, .strided = true}, NULL)};
        keel_tensor *outputs[2][1 + MAX_CASE_INPUTS];
        for (int eager = 0; eager < 2; eager++) {
            keel_step *step =
                new_step(run_case, &call, call.sample.count, COUNT(outputs[0]), eager);
            if (!keel_step_run(step, call.sample.inputs, outputs[eager]))
                fail_msg("%s: %s", op->name, keel_error_message(context));
            keel_step_free(step);
        }
        for (int i = 0; i < COUNT(outputs[0]); i++)
            if (outputs[1][i])
                check_same(op->name, outputs[0][i], outputs[1][i], 1e-5);
        keel_scope_end(scope);
    }
}

RUN_TESTS(TEST(random_programs_replay_as_they_run_eagerly),
          TEST(random_programs_whose_numbers_drift_mostly_keep_their_plan),
          TEST(every_op_of_the_table_replays))
