/* Contexts, errors, scopes and memory. */
#include "support/harness.h"

#include <sys/wait.h>
#include <unistd.h>

static void the_first_error_wins_and_sticks(void **state) {
    keel_tensor *a = keel_zeros(context, KEEL_F32, KEEL_SHAPE(32, 784)),
                *b = keel_zeros(context, KEEL_F32, KEEL_SHAPE(100, 10));
    assert_null(keel_sum(keel_relu(keel_matmul(a, b)), KEEL_AXES(7), false));
    assert_null(keel_relu(a));
    keel_assign(a, keel_scalar(context, 1));
    keel_set_error(context, KEEL_ERROR_USER, "later");
    assert_false(keel_ok(context));
    assert_string_equal(keel_error_message(context),
                        "matmul: [32, 784] x [100, 10]: inner sizes 784 and 100 differ");
    keel_clear_error(context);
    assert_values(keel_max(a, KEEL_ALL_AXES, false), 0);
}

static void calls_accept_null(void **state) {
    keel_tensor *none[2] = {NULL, NULL};
    assert_null(keel_add(keel_zeros(NULL, KEEL_F32, KEEL_SHAPE(1)), keel_scalar(NULL, 1)));
    assert_null(keel_forward(keel_append(keel_sequential(NULL), keel_linear(NULL, 1, 1)), NULL));
    assert_null(keel_stack(2, none, 0));
    assert_null(keel_flatten(keel_clamp(keel_pad(keel_cumsum(NULL, 0), 0, 1, 1, 0), 0, 1), 0, -1));
    assert_null(
        keel_cross_entropy(keel_mse_loss(NULL, NULL), keel_linspace(NULL, 0, 1, 2, KEEL_F32)));
    assert_false(keel_split(NULL, 0, 2, NULL, none));
    assert_false(keel_loader_next(keel_loader_new(2, none, NULL), none));
    assert_false(keel_train(keel_trainer_new(NULL, keel_sgd(NULL, NULL), NULL, NULL), NULL, NULL));
    keel_minimize(keel_adamw(NULL, NULL), NULL);
    keel_backward(NULL);
    keel_scope_end(keel_scope_begin(NULL));
    keel_context_free(NULL);
    assert_true(isnan(keel_item(NULL)) && !keel_ok(NULL) && *keel_error_message(NULL));
    assert_fails(keel_add(FLOATS(1), NULL), KEEL_ERROR_ARGUMENT, "add: tensor 2 of 2 is NULL");
}

static void a_context_that_cannot_start_says_why_for_good(void **state) {
    test_allocator allocator = {0};
    keel_context *broken = open_context(&allocator, "mmx", 1);
    keel_clear_error(broken);
    assert_null(keel_ones(broken, KEEL_F32, KEEL_SHAPE(1)));
    check_error(HERE, broken, KEEL_ERROR_DEVICE, "\"mmx\", but this processor has: ");
    close_context(&allocator, broken);
    broken = open_context(&allocator, NULL, -1);
    check_error(HERE, broken, KEEL_ERROR_ARGUMENT, "-1 threads");
    close_context(&allocator, broken);
}

static void contexts_do_not_mix(void **state) {
    keel_context *other = keel_context_new(NULL);
    assert_fails(keel_add(FLOATS(1), keel_ones(other, KEEL_F32, KEEL_SHAPE(1))),
                 KEEL_ERROR_ARGUMENT, "different contexts");
    assert_true(keel_ok(other));
    keel_context_free(other);
}

static void a_scope_frees_all_but_what_escapes_or_is_retained(void **state) {
    /* The kernels' scratch stays once it has grown. */
    keel_sum(keel_ones(context, KEEL_U8, KEEL_SHAPE(1 << 20)), KEEL_ALL_AXES, false);
    size_t start = keel_memory_used(context, "cpu"), large = 1 << 20;
    keel_scope outer = keel_scope_begin(context), inner = keel_scope_begin(context);
    keel_tensor *ones = keel_ones(context, KEEL_U8, KEEL_SHAPE((int64_t)large));
    keel_tensor *kept = keel_retain(keel_slice(ones, 0, 0, 2, 1));
    keel_tensor *total =
        keel_scope_escape(inner, keel_sum(keel_add(ones, ones), KEEL_ALL_AXES, false));
    assert_in_range(keel_memory_used(context, "cpu") - start, large, 2 * large - 1);
    assert_values(total, 2 << 20);
    keel_scope_begin(context);
    keel_clone(kept);
    keel_scope_end(outer);
    assert_values(kept, 1, 1);
    keel_drop(kept);
    assert_in_range(keel_memory_used(context, "cpu") - start, 0, 1024);
    assert_true(keel_memory_peak(context, "cpu") > 2 * large);
    keel_trim_memory(context);
    assert_true(context_allocator.live_bytes < (int64_t)(start + large / 2));

    assert_fails(keel_scope_end(inner), KEEL_ERROR_STATE, "already ended");
    assert_fails(keel_drop(FLOATS(1)), KEEL_ERROR_STATE, "not retained");
    keel_retain(keel_retain(FLOATS(1))); /* The context frees it. */
}

static void changing_sizes_do_not_grow_the_cache_without_bound(void **state) {
    for (int64_t size = 1 << 16; size < 1 << 25; size += size / 8) {
        keel_scope scope = keel_scope_begin(context);
        keel_zeros(context, KEEL_F32, KEEL_SHAPE(size / 4));
        keel_scope_end(scope);
    }
    assert_true(context_allocator.live_bytes <
                (int64_t)(2 * keel_memory_peak(context, "cpu")) + (17 << 20));
}

static void use_after_scope_is_visible_to_address_sanitizer(void **state) {
#if defined(__has_feature)
#if __has_feature(address_sanitizer)
    keel_scope scope = keel_scope_begin(context);
    const volatile float *data = keel_data(FLOATS(1, 2, 3));
    keel_scope_end(scope);
    pid_t child = fork();
    if (child == 0) {
        close(STDERR_FILENO);
        (void)data[0];
        _exit(0);
    }
    int status = 0;
    waitpid(child, &status, 0);
    assert_int_not_equal(status, 0);
    return;
#endif
#endif
    skip();
}

static void count_release(void *count) {
    ++*(int *)count;
}

static void a_wrapped_buffer_is_shared_and_released_once(void **state) {
    float buffer[6] = {1, 2, 3, 4, 5, 6};
    int releases = 0;
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *columns = keel_wrap(context, buffer, KEEL_F32, KEEL_SHAPE(3, 2), (int64_t[]){1, 3},
                                     count_release, &releases);
    assert_ptr_equal(keel_data(columns), buffer);
    buffer[0] = 10;
    assert_values(columns, 10, 4, 2, 5, 3, 6);
    keel_tensor *row = keel_retain(keel_select(columns, 0, 1));
    keel_scope_end(scope);
    keel_assign(row, FLOATS(-1, -2));
    assert_true(buffer[1] == -1 && buffer[4] == -2 && releases == 0);
    keel_drop(row);
    assert_int_equal(releases, 1);

    assert_fails(keel_wrap(context, (char *)buffer + 1, KEEL_F32, KEEL_SHAPE(1), NULL,
                           count_release, &releases),
                 KEEL_ERROR_ARGUMENT, "not aligned for f32");
    assert_int_equal(releases, 2);
    assert_fails(keel_wrap(context, buffer, KEEL_F32, KEEL_SHAPE(2), (int64_t[]){-1}, NULL, NULL),
                 KEEL_ERROR_ARGUMENT, "stride -1 of axis 0 is negative");
}

static void a_huge_tensor_is_an_error_and_the_context_goes_on(void **state) {
    assert_fails(keel_zeros(context, KEEL_F32, KEEL_SHAPE(1 << 20, 1 << 20)), KEEL_ERROR_MEMORY,
                 "cannot allocate 4398046511104 bytes");
    assert_fails(keel_zeros(context, KEEL_F32, KEEL_SHAPE(INT64_MAX, 2)), KEEL_ERROR_SHAPE,
                 "too many elements");
    assert_fails(keel_zeros(context, KEEL_F32, KEEL_SHAPE(0, INT64_MAX, INT64_MAX)),
                 KEEL_ERROR_SHAPE, "too many elements");
    assert_values(keel_neg(FLOATS(1)), -1);
}

RUN_TESTS(TEST(the_first_error_wins_and_sticks), TEST(calls_accept_null),
          TEST(a_context_that_cannot_start_says_why_for_good), TEST(contexts_do_not_mix),
          TEST(a_scope_frees_all_but_what_escapes_or_is_retained),
          TEST(changing_sizes_do_not_grow_the_cache_without_bound),
          TEST(use_after_scope_is_visible_to_address_sanitizer),
          TEST(a_wrapped_buffer_is_shared_and_released_once),
          TEST(a_huge_tensor_is_an_error_and_the_context_goes_on))
