/* What the passes make of a step: its kernels, its arena, and its allocations. */
#include "graph/passes/arena.h"
#include "support/steps.h"
#include "tensor/object.h"

static const keel_step_info *plan_for(keel_step_function function, void *user, keel_tensor **inputs,
                                      int input_count) {
    keel_step *step = new_step(function, user, input_count, 1, false);
    assert_true(keel_step_prepare(step, inputs));
    return keel_step_describe(step);
}

static void the_mlp_has_its_kernel_count_and_arena(void **state) {
    classifier job = {keel_mlp(context, KEEL_SHAPE(784, 1000, 1000, 10))};
    keel_tensor *batch[2];
    make_batch(batch, 100, 784);
    /* 3 products with their bias and ReLU, and 4 kernels for the mean loss. */
    const keel_step_info *info = plan_for(run_classifier, &job, batch, 2);
    assert_int_equal(info->kernels, 7);
    assert_in_range(info->arena_bytes, 800000, 810000);

    /* Then 1 to stop at a bad loss; 3 for its gradient; 5 products, with ReLU's gradient or the
     * finite check; 3 sums for the biases and their 3 checks; 2 to join the checks and stop; 6 for
     * AdamW, and 1 to count the step. */
    job.optimizer = keel_adamw(job.model, NULL);
    info = plan_for(run_classifier, &job, batch, 2);
    assert_int_equal(info->kernels, 31);
    /* The gradients must all exist at once. Beside them there is room for three activations. */
    const int64_t gradients = (int64_t)4 * 1796010;
    assert_in_range(info->arena_bytes, gradients, gradients + 1210000);
    assert_int_equal(info->packed_bytes, 0);
}

static void run_chain(keel_tensor *const *inputs, keel_tensor **output, void *user) {
    keel_tensor *x = inputs[0];
    keel_matmul(keel_exp(x), keel_transpose(x, 0, 1)); /* dead */
    x = keel_where(keel_gt(x, keel_scalar(context, 0)), keel_tanh(keel_mul_scalar(x, 2)),
                   keel_square(x));
    *output =
        keel_sum(keel_reshape(keel_cast(x, KEEL_BF16), KEEL_SHAPE(10, -1)), KEEL_AXES(1), false);
}

static void a_chain_and_its_reduction_are_one_kernel_with_no_arena(void **state) {
    keel_tensor *x = keel_normal(context, 0, 1, KEEL_F32, KEEL_SHAPE(50, 40));
    const keel_step_info *info = plan_for(run_chain, NULL, &x, 1);
    assert_int_equal(info->traced_kernels, 10);
    assert_int_equal(info->kernels, 1);
    assert_int_equal(info->arena_bytes, 0);
}

static void run_forward(keel_tensor *const *inputs, keel_tensor **output, void *model) {
    *output = keel_forward(model, inputs[0]);
}

static void bias_activation_and_dropout_fold_into_a_batched_product(void **state) {
    keel_module *model = keel_sequential(context);
    keel_append(model, keel_linear(context, 8, 8));
    keel_append(model, keel_activation(context, keel_gelu));
    keel_append(model, keel_dropout(context, 0.1));
    keel_tensor *x = keel_normal(context, 0, 1, KEEL_F32, KEEL_SHAPE(2, 5, 8));
    assert_int_equal(plan_for(run_forward, model, &x, 1)->kernels, 2); /* and the random mask */
}

static void constant_weights_are_packed_once_and_again_after_a_write(void **state) {
    for (keel_dtype precision = KEEL_F32; precision <= KEEL_F16; precision++) {
        keel_set_precision(context, precision);
        keel_module *model = keel_linear(context, 1101, 203);
        keel_step *step = new_step(run_forward, model, 1, 1, false);
        size_t packed = 0;
        for (int64_t rows = 5; rows < 900; rows *= 5) {
            keel_scope scope = keel_scope_begin(context);
            keel_tensor *x = keel_normal(context, 0, 1, KEEL_F32, KEEL_SHAPE(rows, 1101)), *y;
            for (int write = 0; write < 2; write++) {
                assert_true(keel_step_run(step, &x, &y));
                assert_same(y, keel_forward(model, x), 0);
                keel_assign(keel_select(keel_find_tensor(model, "weight"), 0, 200),
                            keel_select(x, 0, 0));
            }
            packed = (size_t)keel_step_describe(step)->packed_bytes;
            assert_in_range(packed, 2 * 1101 * 203, 5 * 1101 * 203);
            keel_scope_end(scope);
        }
        /* Four plans share the one copy. */
        size_t with_plans = keel_memory_used(context, "cpu");
        keel_step_free(step);
        assert_in_range(with_plans - keel_memory_used(context, "cpu"), packed, 2 * packed - 1);
    }
}

static void a_replay_allocates_nothing(void **state) {
    keel_set_precision(context, KEEL_F16);
    classifier job = {keel_mlp(context, KEEL_SHAPE(20, 300, 2))};
    keel_append(job.model, keel_dropout(context, 0.1));
    job.optimizer = keel_adamw(job.model, NULL);
    keel_optimizer_set_clip_norm(job.optimizer, 1);
    keel_schedule_cosine(job.optimizer, 100, 0);
    keel_tensor *batch[2], *loss;
    make_batch(batch, 64, 20);
    keel_step *step = new_step(run_classifier, &job, 2, 1, false);
    int64_t requests = 0;
    for (int run = 0; run < 50; run++) {
        keel_scope scope = keel_scope_begin(context);
        keel_step_run(step, batch, &loss);
        keel_scope_end(scope);
        /* With nothing cached, only the output's tensor, storage and buffer have to be asked for.
         */
        if (run == 0)
            keel_trim_memory(context);
        if (run == 1)
            assert_int_equal(context_allocator.requests - requests, 3);
        if (run <= 1)
            requests = context_allocator.requests;
    }
    assert_int_equal(context_allocator.requests, requests);
}

static void half_precision_shrinks_an_arena_of_activations(void **state) {
    classifier job = {keel_mlp(context, KEEL_SHAPE(64, 64, 64, 64, 64, 64, 10))};
    job.optimizer = keel_adamw(job.model, NULL);
    keel_tensor *batch[2];
    make_batch(batch, 4096, 64);
    double full = (double)plan_for(run_classifier, &job, batch, 2)->arena_bytes;
    for (keel_dtype precision = KEEL_BF16; precision <= KEEL_F16; precision++) {
        keel_set_precision(context, precision);
        assert_true((double)plan_for(run_classifier, &job, batch, 2)->arena_bytes <= 0.65 * full);
    }
}

/* Each piece marks its bytes, so that one which is handed out twice shows. */
static void an_arena_with_many_gaps_never_overlaps_and_joins_them_again(void **state) {
    static keel_piece *pieces[3000];
    static bool is_taken[1 << 17];
    keel_arena arena = {keel_context_memory(context)};
    uint64_t seed = 1;
    int64_t live = 0, most_live = 0, clashes = 0;
    for (int turn = 0; turn < 30000; turn++) {
        keel_piece **piece = &pieces[draw(&seed, COUNT(pieces))];
        bool takes = !*piece;
        if (takes)
            *piece = keel_arena_take(&arena, 1 + draw(&seed, 64));
        assert_in_range(arena.size, (*piece)->end, COUNT(is_taken));
        for (int64_t i = (*piece)->begin; i < (*piece)->end; i++, live += takes ? 1 : -1) {
            clashes += is_taken[i] == takes;
            is_taken[i] = takes;
        }
        most_live = live > most_live ? live : most_live;
        if (!takes) {
            keel_arena_give_back(&arena, *piece);
            *piece = NULL;
        }
    }
    assert_int_equal(clashes, 0);
    int64_t size = arena.size;
    assert_true(size < most_live + most_live / 5);
    for (int i = 0; i < COUNT(pieces); i++)
        if (pieces[i])
            keel_arena_give_back(&arena, pieces[i]);
    assert_int_equal(keel_arena_take(&arena, size)->begin, 0);
    keel_arena_clear(&arena);
}

RUN_TESTS(TEST(an_arena_with_many_gaps_never_overlaps_and_joins_them_again),
          TEST(the_mlp_has_its_kernel_count_and_arena),
          TEST(a_chain_and_its_reduction_are_one_kernel_with_no_arena),
          TEST(bias_activation_and_dropout_fold_into_a_batched_product),
          TEST(constant_weights_are_packed_once_and_again_after_a_write),
          TEST(a_replay_allocates_nothing), TEST(half_precision_shrinks_an_arena_of_activations))
