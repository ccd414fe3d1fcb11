#include "support/magnitudes.h"

enum {
    SIDE = 19,
    SIZES = 24
};

/* From where the least of `pattern` is still normal to where the greatest is still finite. */
static double size_at(keel_dtype dtype, int number) {
    int least = dtype == KEEL_F64 ? -1010 : -114, most = dtype == KEEL_F64 ? 1023 : 127;
    return ldexp(1, least + (most - least) * number / (SIZES - 1));
}

/* [SIDE, SIDE] of sixteenths between -2 and 2, none of them 0. */
static keel_tensor *pattern(keel_dtype dtype, uint64_t seed) {
    double values[SIDE * SIDE];
    for (int i = 0; i < COUNT(values); i++)
        values[i] = (double)(2 * draw(&seed, 32) - 31) / 16;
    return keel_reshape(vector_of(dtype, COUNT(values), values), KEEL_SHAPE(SIDE, SIDE));
}

static void check_at(const char *name, double size, keel_tensor *actual, keel_tensor *expected) {
    char what[96];
    snprintf(what, sizeof what, "%s at %g", name, size);
    check_same(what, actual, expected, keel_tensor_dtype(expected) == KEEL_F64 ? 1e-12 : 2e-5);
}

static keel_tensor *layer_norm(keel_tensor *x, double epsilon) {
    return keel_apply_layer_norm(x, NULL, NULL, epsilon);
}

static keel_tensor *rms_norm(keel_tensor *x, double epsilon) {
    return keel_apply_rms_norm(x, NULL, epsilon);
}

static keel_tensor *batch_norm(keel_tensor *x, double epsilon) {
    keel_module *norm = keel_batch_norm(context, SIDE, epsilon, 0.1);
    keel_module_cast(norm, keel_tensor_dtype(x));
    return keel_forward(norm, x);
}

/* Over all but the last column, in three groups. */
static keel_tensor *group_norm(keel_tensor *x, double epsilon) {
    x = keel_reshape(keel_slice(x, 1, 0, -1, 1), KEEL_SHAPE(SIDE, 3, 6));
    return keel_flatten(keel_apply_group_norm(x, 3, NULL, NULL, epsilon), 1, 2);
}

static keel_tensor *cosines(keel_tensor *x, double epsilon) {
    return keel_unsqueeze(keel_cosine_similarity(x, keel_flip(x, 1), epsilon), 1);
}

/* Of an eighth, so that it stays finite. */
static keel_tensor *l2_norm(keel_tensor *x, double epsilon) {
    return keel_l2_norm(keel_mul_scalar(x, 0.125), KEEL_AXES(1), true);
}

static keel_tensor *deviation(keel_tensor *x, double epsilon) {
    return keel_standard_deviation(x, KEEL_AXES(0), true, 0);
}

static keel_tensor *means(keel_tensor *x, double epsilon) {
    keel_tensor *even = keel_abs(keel_slice(x, 0, 0, 16, 1)),
                *picture = keel_reshape(even, KEEL_SHAPE(1, 4, 4, SIDE));
    keel_tensor *parts[] = {keel_mean(even, KEEL_AXES(0), false),
                            keel_mean(keel_abs(x), KEEL_AXES(1), false),
                            keel_flatten(keel_apply_avg_pool(picture, 4, NULL), 0, -1)};
    return keel_stack(COUNT(parts), parts, 1);
}

static const struct {
    const char *name;
    keel_tensor *(*apply)(keel_tensor *x, double epsilon);
    int degree;   /* the result grows as this power of the size */
    bool centres; /* adding a constant changes nothing */
} norms[] = {
    {"layer_norm", layer_norm, 0, true},
    {"rms_norm", rms_norm, 0, false},
    {"batch_norm", batch_norm, 0, true},
    {"group_norm", group_norm, 0, true},
    {"normalize", keel_normalize, 0, false},
    {"cosine_similarity", cosines, 0, false},
    {"l2_norm", l2_norm, 1, false},
    {"standard_deviation", deviation, 1, true},
    {"mean", means, 1, false},
};

/* The result and the gradient for pattern * size + offset, brought back to size 1. */
static void run_norm(int norm, keel_dtype dtype, double size, double offset,
                     keel_tensor **results) {
    keel_tensor *x = keel_add_scalar(keel_mul_scalar(pattern(dtype, 1), size), offset);
    keel_tensor *y = norms[norm].apply(keel_set_requires_grad(x, true), size > 1e12 ? 1e-5 : 0);
    keel_tensor *upstream = keel_slice(pattern(dtype, 2), 1, 0, keel_size(y, 1), 1);
    keel_backward_with(y, keel_slice(upstream, 0, 0, keel_size(y, 0), 1));
    results[0] = keel_div_scalar(keel_detach(y), pow(size, norms[norm].degree));
    results[1] = keel_div_scalar(keel_grad(x), pow(size, norms[norm].degree - 1));
}

void check_norms_at_every_size(keel_dtype dtype) {
    for (int norm = 0; norm < COUNT(norms); norm++) {
        keel_scope scope = keel_scope_begin(context);
        keel_tensor *expected[2], *actual[2];
        run_norm(norm, dtype, 1, 0, expected);
        for (int number = 0; number < SIZES; number++) {
            double size = size_at(dtype, number);
            /* The sums of f64 have nothing wider to go to. */
            if (norms[norm].apply == means && size > 1e306)
                continue;
            run_norm(norm, dtype, size, 0, actual);
            check_at(norms[norm].name, size, actual[0], expected[0]);
            /* At the last sizes, some of such a gradient is too small for the dtype. */
            if (number + 2 < SIZES || norms[norm].degree > 0)
                check_at(norms[norm].name, size, actual[1], expected[1]);
        }
        keel_scope_end(scope);
    }
}

void check_norms_far_from_zero(keel_dtype dtype) {
    for (int norm = 0; norm < COUNT(norms); norm++) {
        keel_scope scope = keel_scope_begin(context);
        keel_tensor *expected[2], *actual[2], *ones = keel_ones_like(pattern(dtype, 1));
        run_norm(norm, dtype, 1, 0, expected);
        for (int number = 1; norms[norm].centres && number < SIZES - 2; number += 2) {
            double size = size_at(dtype, number);
            run_norm(norm, dtype, size, ldexp(size, dtype == KEEL_F64 ? 47 : 18) * 1.25, actual);
            for (int i = 0; i < 2; i++)
                check_at(norms[norm].name, size, actual[i], expected[i]);
            size = size_at(dtype, number + 2) * 1.9;
            keel_tensor *flat = norms[norm].apply(keel_mul_scalar(ones, size), 1e-5);
            check_at(norms[norm].name, size, flat, keel_zeros_like(flat));
        }
        keel_scope_end(scope);
    }
}

typedef keel_optimizer *(*optimizer_maker)(keel_module *module, double epsilon);

static keel_optimizer *sgd(keel_module *module, double epsilon) {
    return keel_sgd(module, NULL);
}

static keel_optimizer *adam(keel_module *module, double epsilon) {
    keel_adam_options options;
    keel_adam_options_init(&options, sizeof options);
    options.epsilon = epsilon;
    return keel_adam(module, &options);
}

static keel_optimizer *rmsprop(keel_module *module, double epsilon) {
    keel_rmsprop_options options;
    keel_rmsprop_options_init(&options, sizeof options);
    options.epsilon = epsilon;
    return keel_rmsprop(module, &options);
}

/* Two weights from 0, after three steps along gradients of that size. */
static keel_tensor *descend(optimizer_maker make, keel_dtype dtype, double size, double clip_norm) {
    keel_module *module = keel_module_new(context, NULL, 0);
    keel_tensor *weights[2];
    for (int i = 0; i < 2; i++)
        weights[i] = keel_add_parameter(module, i ? "b" : "a", keel_zeros_like(pattern(dtype, 1)));
    keel_optimizer *optimizer = make(module, size > 1e12 ? 1e-8 : 0);
    keel_optimizer_set_learning_rate(optimizer, 0, 1);
    keel_optimizer_set_clip_norm(optimizer, clip_norm);
    for (uint64_t step = 0; step < 3; step++) {
        for (uint64_t i = 0; i < 2; i++)
            keel_backward_with(keel_clone(weights[i]),
                               keel_mul_scalar(pattern(dtype, 1 + 2 * step + i), size));
        keel_optimizer_step(optimizer);
        keel_optimizer_zero_grad(optimizer);
    }
    keel_tensor *result = keel_detach(keel_concat(2, weights, 0));
    keel_optimizer_free(optimizer);
    return result;
}

void check_clipping_at_every_size(keel_dtype dtype) {
    static const optimizer_maker makers[] = {sgd, adam, rmsprop};
    for (int i = 0; i < COUNT(makers); i++) {
        keel_scope scope = keel_scope_begin(context);
        keel_tensor *expected = descend(makers[i], dtype, 0x1p41, 8);
        for (int number = 2 * SIZES / 3; number < SIZES; number++) {
            double size = size_at(dtype, number);
            check_at("clipping", size, descend(makers[i], dtype, size, 8), expected);
        }
        keel_scope_end(scope);
    }
    double size = size_at(dtype, SIZES - 2);
    keel_tensor *unclipped = descend(sgd, dtype, 1, 0), *clipped = descend(sgd, dtype, 0x1p41, 8);
    check_at("a high limit", size, keel_div_scalar(descend(sgd, dtype, size, 64 * size), size),
             unclipped);
    check_at("a lower limit", size, keel_div_scalar(descend(sgd, dtype, size, 8 * size), size),
             clipped);
}

void check_optimizers_at_every_size(keel_dtype dtype) {
    keel_tensor *adams = descend(adam, dtype, 1, 0), *rmsprops = descend(rmsprop, dtype, 1, 0);
    for (int number = 1; number < SIZES; number++) {
        keel_scope scope = keel_scope_begin(context);
        double size = size_at(dtype, number);
        check_at("adam", size, descend(adam, dtype, size, 0), adams);
        if (size > 1)
            check_at("rmsprop", size, descend(rmsprop, dtype, size, 0), rmsprops);
        keel_scope_end(scope);
    }
}
