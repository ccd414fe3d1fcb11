/* The loops for the sigmoid, SiLU, GELU and their slopes, a bundle at a time. */
#ifndef KEEL_DEVICES_CPU_KERNELS_ACTIVATIONS_H
#define KEEL_DEVICES_CPU_KERNELS_ACTIVATIONS_H

#include "devices/cpu/kernels/bundles.h"

/* The tanh form of GELU is x sigmoid(x (a + b x^2)), since 1 + tanh u = 2 sigmoid 2u. */
#define GELU_LINEAR ((real)(M_2_SQRTPI * M_SQRT2))
#define GELU_CUBIC ((real)(M_2_SQRTPI * M_SQRT2 * 0.044715))

INLINE vec clamp(vec x, vec low, vec high) {
    return vec_smaller(high, vec_larger(low, x));
}

/* From exp(-|x|), which cannot overflow. */
INLINE vec sigmoid_of_decay(vec x, vec decay) {
    return vec_select(vec_less(x, vec_splat(0)), decay, vec_splat(1)) / (decay + 1);
}

INLINE vec sigmoid(vec x) {
    return sigmoid_of_decay(x, vec_exp(-vec_abs(x)));
}

INLINE void sigmoids(vec *gates, const vec *x) {
    EACH_OF_BUNDLE(gates[j] = -vec_abs(x[j]));
    decays(gates);
    EACH_OF_BUNDLE(gates[j] = sigmoid_of_decay(x[j], gates[j]));
}

INLINE void silus(vec *y, const vec *x) {
    sigmoids(y, x);
    EACH_OF_BUNDLE(y[j] *= x[j]);
}

INLINE void silu_slopes(vec *y, const vec *x) {
    sigmoids(y, x);
    EACH_OF_BUNDLE(y[j] *= vec_fma(x[j], 1 - y[j], vec_splat(1)));
}

INLINE void normal_distributions(vec *chances, vec *bells, const vec *x) {
    vec sizes[BUNDLE];
    EACH_OF_BUNDLE(sizes[j] = vec_abs(x[j]));
    normal_tails(chances, bells, sizes);
    EACH_OF_BUNDLE(chances[j] =
                       vec_select(vec_less(x[j], vec_splat(0)), chances[j], 1 - chances[j]));
}

INLINE void gelus(vec *y, const vec *x) {
    vec bells[BUNDLE];
    normal_distributions(y, bells, x);
    EACH_OF_BUNDLE(y[j] *= x[j]);
}

INLINE void gelu_slopes(vec *y, const vec *x) {
    vec bells[BUNDLE];
    normal_distributions(y, bells, x);
    EACH_OF_BUNDLE(y[j] = vec_fma(x[j] * (real)(0.5 * M_2_SQRTPI * M_SQRT1_2), bells[j], y[j]));
}

INLINE void gelu_gates(vec *gates, const vec *x) {
    vec inner[BUNDLE];
    EACH_OF_BUNDLE(inner[j] =
                       x[j] * vec_fma(x[j] * x[j], vec_splat(GELU_CUBIC), vec_splat(GELU_LINEAR)));
    sigmoids(gates, inner);
}

INLINE void gelu_tanhs(vec *y, const vec *x) {
    gelu_gates(y, x);
    EACH_OF_BUNDLE(y[j] *= x[j]);
}

INLINE void gelu_tanh_slopes(vec *y, const vec *far) {
    /* The gate is exactly 0 or 1 long before 30, and further out x^3 would overflow. */
    vec x[BUNDLE];
    EACH_OF_BUNDLE(x[j] = clamp(far[j], vec_splat(-30), vec_splat(30)));
    gelu_gates(y, x);
    EACH_OF_BUNDLE({
        vec inner_slope = vec_fma(x[j] * x[j], vec_splat(3 * GELU_CUBIC), vec_splat(GELU_LINEAR));
        y[j] = vec_fma(y[j] * (1 - y[j]), x[j] * inner_slope, y[j]);
    })
}

typedef void (*bundle_loop)(real *result, const real *x, int64_t count);

/* The last few values go through the same code, so a value's bits do not depend on its place. */
static __attribute__((noinline)) void apply_by_bundle(bundle_loop loop, real *result,
                                                      const keel_stream *operand, int64_t count) {
    const real *x = operand->data;
    int64_t first = operand->step ? count - count % BUNDLE_LANES : 0;
    loop(result, x, first);
    for (; first < count; first += BUNDLE_LANES) {
        real last[BUNDLE_LANES] = {0};
        const int64_t left = keel_smaller(count - first, BUNDLE_LANES);
        EACH_VECTOR(left, vec_store(last + i, load(x + (first + i) * operand->step, lanes)));
        loop(last, last, BUNDLE_LANES);
        EACH_VECTOR(left, store(result + first + i, vec_load(last + i), lanes));
    }
}

#define ACTIVATION(name)                                                                           \
    static void loop_##name(real *result, const real *source, int64_t count) {                     \
        for (int64_t i = 0; i < count; i += BUNDLE_LANES) {                                        \
            vec x[BUNDLE], y[BUNDLE];                                                              \
            EACH_OF_BUNDLE(x[j] = vec_load(source + i + j * LANES));                               \
            name##s(y, x);                                                                         \
            EACH_OF_BUNDLE(vec_store(result + i + j * LANES, y[j]));                               \
        }                                                                                          \
    }                                                                                              \
    static void arithmetic_##name(void *result, const keel_stream *operands, int64_t count) {      \
        apply_by_bundle(loop_##name, result, operands, count);                                     \
    }

ACTIVATION(sigmoid)
ACTIVATION(silu)
ACTIVATION(silu_slope)
ACTIVATION(gelu)
ACTIVATION(gelu_slope)
ACTIVATION(gelu_tanh)
ACTIVATION(gelu_tanh_slope)

#endif
