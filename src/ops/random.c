/* Random fills. Each takes a Philox stream of its own. */
#include "ops/map.h"

#include <float.h>
#include <math.h>

static keel_tensor *draw(const char *name, keel_context *context, keel_random_settings settings,
                         keel_dtype dtype, int rank, const int64_t *sizes) {
    static const keel_op op = {.name = "random", .kernel = KEEL_KERNEL_RANDOM};
    keel_shape shape;
    if (!keel_check_layout(context, name, dtype, rank, sizes, &shape))
        return NULL;
    settings.stream = context->random.next_stream - context->random.first_stream;
    context->random.next_stream += !context->skips_init;
    keel_tensor *state = keel_random_state(context, context->device);
    return KEEL_APPLY(context, &op, .name = name, KEEL_INPUTS(state), KEEL_ATTRIBUTES(settings),
                      KEEL_RESULT(dtype, &shape));
}

static keel_tensor *draw_floats(const char *op, keel_context *context,
                                keel_random_settings settings, keel_dtype dtype, int rank,
                                const int64_t *sizes) {
    if (keel_is_dtype(dtype) && !keel_is_float(dtype))
        return KEEL_FAIL(context, KEEL_ERROR_DTYPE, "%s: makes floats, not %s", op,
                         keel_dtype_name(dtype));
    return draw(op, context, settings, dtype, rank, sizes);
}

keel_tensor *keel_uniform(keel_context *context, double low, double high, keel_dtype dtype,
                          int rank, const int64_t *shape) {
    if (!(low <= high) || !isfinite(high - low))
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "uniform: [%g, %g) is not a finite range",
                         low, high);
    /* Both ends can fit f32 where their distance does not. */
    double part = dtype != KEEL_F64 && high - low > FLT_MAX ? 0.5 : 1;
    keel_random_settings settings = {
        .distribution = KEEL_UNIFORM, .shift = low * part, .scale = (high - low) * part};
    keel_tensor *values = draw_floats("uniform", context, settings, dtype, rank, shape);
    return part == 1 ? values : keel_div_scalar(values, part);
}

keel_tensor *keel_normal(keel_context *context, double mean, double deviation, keel_dtype dtype,
                         int rank, const int64_t *shape) {
    if (!(deviation >= 0))
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "normal: the deviation %g is not 0 or more",
                         deviation);
    keel_random_settings settings = {
        .distribution = KEEL_NORMAL, .shift = mean, .scale = deviation};
    return draw_floats("normal", context, settings, dtype, rank, shape);
}

keel_tensor *keel_randint(keel_context *context, int64_t low, int64_t high, int rank,
                          const int64_t *shape) {
    if (low >= high)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                         "randint: [%" PRId64 ", %" PRId64 ") is empty", low, high);
    keel_random_settings settings = {
        .distribution = KEEL_INTEGERS, .low = low, .range = (uint64_t)high - (uint64_t)low};
    return draw("randint", context, settings, KEEL_I64, rank, shape);
}

keel_tensor *keel_bernoulli(keel_context *context, double probability, int rank,
                            const int64_t *shape) {
    if (!(probability >= 0 && probability <= 1))
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                         "bernoulli: the probability %g is not between 0 and 1", probability);
    keel_random_settings settings = {.distribution = KEEL_BERNOULLI, .scale = probability};
    return draw("bernoulli", context, settings, KEEL_BOOL, rank, shape);
}
