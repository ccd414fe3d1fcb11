/* The usual mistakes of a first program, each with an error that says what to do. */
#include "support/harness.h"

#define ONES(...) keel_ones(context, KEEL_F32, KEEL_SHAPE(__VA_ARGS__))

static void a_module_or_optimizer_that_was_never_made_is_an_error(void **state) {
    keel_module *linear = keel_linear(context, 1, 1);
    assert_fails(keel_forward(NULL, ONES(1)), KEEL_ERROR_ARGUMENT, "forward: the module is NULL");
    assert_fails(keel_append(NULL, linear), KEEL_ERROR_ARGUMENT, "the module is NULL");
    assert_fails(keel_add_parameter(NULL, "weight", ONES(1)), KEEL_ERROR_ARGUMENT,
                 "add_parameter: the module is NULL");
    assert_fails(keel_recur(NULL, ONES(1, 1, 1), NULL, NULL, NULL), KEEL_ERROR_ARGUMENT,
                 "recur: the module is NULL");
    assert_fails(keel_crf_decode(NULL, ONES(1, 1, 1), NULL), KEEL_ERROR_ARGUMENT,
                 "crf_decode: the module is NULL");
    assert_fails(keel_minimize(NULL, keel_forward(linear, ONES(1))), KEEL_ERROR_ARGUMENT,
                 "the optimizer is NULL");
}

static void a_wrong_name_is_shown_some_right_ones(void **state) {
    keel_module *model = keel_mlp(context, KEEL_SHAPE(2, 2, 2, 2));
    assert_fails(keel_find_tensor(model, "1.weight"), KEEL_ERROR_ARGUMENT,
                 "it has \"0.weight\", \"0.bias\", \"2.weight\", \"2.bias\" and more");
    assert_fails(keel_find_module(model, "head"), KEEL_ERROR_ARGUMENT,
                 "find_module: the module has no child \"head\"; it has \"0\", \"1\"");
    assert_fails(keel_find_module(keel_sequential(context), "0"), KEEL_ERROR_ARGUMENT, "has none");
    assert_fails(keel_freeze(model, "bias", true), KEEL_ERROR_ARGUMENT,
                 "must match a whole name, and the module has \"0.weight\"");
    assert_fails(keel_optimizer_add_group(keel_sgd(model, NULL), "bias", 1, 0), KEEL_ERROR_ARGUMENT,
                 "the module has \"0.weight\"");
    assert_int_equal(keel_find_dtype(context, "bf16"), KEEL_BF16);
    assert_int_equal(keel_find_dtype(context, "bool"), KEEL_BOOL);
    assert_fails(keel_find_dtype(context, "fp16"), KEEL_ERROR_DTYPE,
                 "\"fp16\" is none of f32, bf16, f16");
}

static void layouts_from_pytorch_are_recognised(void **state) {
    keel_module *conv = keel_conv2d(context, 3, 4, 3, NULL);
    assert_fails(keel_forward(conv, ONES(2, 3, 8, 8)), KEEL_ERROR_SHAPE, "with keel_permute");
    assert_fails(keel_forward(conv, ONES(2, 8, 8)), KEEL_ERROR_SHAPE,
                 "keel_unsqueeze adds an axis");
    assert_fails(keel_cross_entropy(ONES(2, 5, 3), keel_zeros(context, KEEL_I64, KEEL_SHAPE(2, 3))),
                 KEEL_ERROR_SHAPE, "with the classes last");
    assert_fails(keel_cross_entropy(ONES(2, 5), ONES(2)), KEEL_ERROR_DTYPE,
                 "not f32 [2]. Use keel_cast on class numbers");
}

static void window_options_that_do_not_fit_the_call_are_refused(void **state) {
    keel_tensor *x = ONES(1, 8, 8, 2), *weight = ONES(2, 2, 3, 3);
    keel_window_options plain, options;
    keel_window_options_init(&plain, sizeof plain);
    options = plain;
    options.kernel[0] = 3;
    assert_non_null(keel_apply_conv(x, weight, NULL, &options));
    options.kernel[1] = 5;
    assert_fails(keel_apply_conv(x, weight, NULL, &options), KEEL_ERROR_ARGUMENT,
                 "a kernel of 5, but the weight has one of 3");
    assert_fails(keel_apply_conv_transpose(x, weight, NULL, &options), KEEL_ERROR_ARGUMENT,
                 "a kernel of 5");
    assert_int_equal(keel_size(keel_forward(keel_conv2d(context, 2, 2, 3, &options), x), 2), 4);

    options = plain;
    options.stride[1] = 2;
    options.output_padding[1] = 1;
    assert_non_null(keel_forward(keel_conv_transpose2d(context, 2, 2, 3, &options), x));
    assert_fails(keel_apply_conv(x, weight, NULL, &options), KEEL_ERROR_ARGUMENT, "output_padding");
    assert_fails(keel_conv2d(context, 2, 2, 3, &options), KEEL_ERROR_ARGUMENT, "output_padding");
    assert_fails(keel_apply_avg_pool(x, 2, &options), KEEL_ERROR_ARGUMENT, "output_padding");

    options = plain;
    options.groups = 2;
    assert_fails(keel_apply_max_pool(x, 2, &options, NULL), KEEL_ERROR_ARGUMENT, "groups apply");
    assert_fails(keel_avg_pool(context, 2, &options), KEEL_ERROR_ARGUMENT, "groups apply");

    options = plain;
    options.bias = false;
    assert_fails(keel_apply_conv(x, weight, ONES(2), &options), KEEL_ERROR_ARGUMENT,
                 "is given a bias");
}

RUN_TESTS(TEST(a_module_or_optimizer_that_was_never_made_is_an_error),
          TEST(a_wrong_name_is_shown_some_right_ones), TEST(layouts_from_pytorch_are_recognised),
          TEST(window_options_that_do_not_fit_the_call_are_refused))
