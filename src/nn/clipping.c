/* Clipping the gradients' joint norm. */
#include "nn/shards.h"
#include "ops/sums.h"

#include <math.h>

static keel_dtype dtype_of_norm(const keel_optimizer *optimizer) {
    for (int64_t i = 0; i < optimizer->count; i++)
        if (optimizer->parameters[i]->view.dtype == KEEL_F64)
            return KEEL_F64;
    return KEEL_F32;
}

/* With shards each rank sums its own, and rank 0 adds the parameters that all have whole. */
static bool is_counted(const keel_optimizer *optimizer, int64_t index) {
    return keel_takes_part(optimizer->parameters[index]) &&
           (!keel_has_shards(optimizer) || optimizer->slots[index].is_sharded ||
            keel_own_rank(optimizer->object.context) == 0);
}

static keel_tensor *over_all_shards(const keel_optimizer *optimizer, keel_tensor *squares) {
    return keel_has_shards(optimizer) ? keel_sum_over_ranks(squares) : squares;
}

static keel_tensor *sum_squares(const keel_optimizer *optimizer, keel_tensor *unscale) {
    keel_context *context = optimizer->object.context;
    keel_dtype dtype = dtype_of_norm(optimizer);
    keel_tensor *squares = keel_zeros(context, dtype, KEEL_SCALAR_SHAPE);
    for (int64_t i = 0; i < optimizer->count; i++) {
        if (!is_counted(optimizer, i))
            continue;
        keel_scope scope = keel_scope_begin(context);
        keel_tensor *gradient = keel_cast(optimizer->slots[i].gradient, dtype);
        gradient = unscale ? keel_mul(gradient, unscale) : gradient;
        squares = keel_scope_escape(
            scope, keel_add(squares, keel_sum(keel_square(gradient), KEEL_ALL_AXES, false)));
    }
    return over_all_shards(optimizer, squares);
}

/* 0, at no cost, if the unit is 1. */
static keel_tensor *sum_squares_in(const keel_optimizer *optimizer, keel_tensor *unit) {
    keel_tensor *zero = keel_zeros_like(unit), *squares = zero;
    for (int64_t i = 0; i < optimizer->count; i++) {
        if (!is_counted(optimizer, i))
            continue;
        keel_scope scope = keel_scope_begin(optimizer->object.context);
        keel_tensor *gradient = keel_contiguous(optimizer->slots[i].gradient), *sums[2];
        gradient = keel_reshape(gradient, KEEL_SHAPE(keel_numel(gradient), 1));
        keel_sum_channels((keel_channel_terms){gradient, gradient, zero, zero, unit}, sums);
        squares = keel_scope_escape(scope, keel_add(squares, sums[1]));
    }
    return over_all_shards(optimizer, squares);
}

/* The product is min(1, limit / norm), with PyTorch's 1e-6 against a norm of 0. */
void keel_clipping_factors(const keel_optimizer *optimizer, keel_tensor *unscale,
                           keel_tensor **factors) {
    keel_context *context = optimizer->object.context;
    keel_tensor *squares = sum_squares(optimizer, unscale), *fits = keel_isfinite(squares),
                *unit = keel_shrunk_unless(fits, keel_ones_like(squares));
    keel_tensor *far = keel_sqrt(sum_squares_in(optimizer, unit));
    keel_tensor *norm = keel_where(fits, keel_add_scalar(keel_sqrt(squares), 1e-6),
                                   unscale ? keel_mul(far, unscale) : far);
    keel_tensor *one = keel_literal(context, 1),
                *limit = keel_literal(context, optimizer->clip_norm);
    keel_tensor *ratio = keel_minimum(keel_mul(keel_div(limit, norm), unit), one);
    /* A ratio that may have underflowed is applied as its root, twice. */
    keel_tensor *is_small =
        keel_lt(ratio, keel_literal(context, keel_shrinking_unit(keel_tensor_dtype(ratio))));
    keel_tensor *root =
        keel_mul(keel_mul_scalar(keel_rsqrt(norm), sqrt(optimizer->clip_norm)), keel_sqrt(unit));
    factors[0] = keel_where(is_small, root, ratio);
    factors[1] = keel_where(is_small, root, one);
}
