/* Softmax, normalisation, rotation and cross-entropy, on one row. launch.h lists the operands. */
#ifndef KEEL_DEVICES_CPU_KERNELS_ROWS_H
#define KEEL_DEVICES_CPU_KERNELS_ROWS_H

#include "devices/cpu/kernels/bundles.h"
#include "devices/cpu/kernels/fold.h"
#include "tensor/magnitude.h"

#include <tgmath.h>

static real dot(const real *a, const real *b, int64_t count) {
    vec sums[BUNDLE] = {0};
    for (; count >= BUNDLE_LANES; count -= BUNDLE_LANES, a += BUNDLE_LANES, b += BUNDLE_LANES)
        EACH_OF_BUNDLE(sums[j] =
                           vec_fma(vec_load(a + j * LANES), vec_load(b + j * LANES), sums[j]));
    vec sum = vec_splat(0);
    EACH_OF_BUNDLE(sum += sums[j]);
    EACH_VECTOR(count, sum = vec_fma(load(a + i, lanes), load(b + i, lanes), sum));
    return vec_sum(sum);
}

/* The terms are factor exp(scale x - largest - rest), where nothing exceeds `largest`. */
typedef struct exponentials {
    real scale, largest, rest, factor;
} exponentials;

/* Puts them in `terms` if that is not NULL, and returns their sum without the factor. */
static __attribute__((noinline)) real sum_exponentials(real *terms, const real *x, int64_t count,
                                                       exponentials of) {
    vec sum = vec_splat(0);
    int64_t first = 0;
    for (; first + BUNDLE_LANES <= count; first += BUNDLE_LANES) {
        vec bundle[BUNDLE];
        EACH_OF_BUNDLE(bundle[j] =
                           vec_load(x + first + j * LANES) * of.scale - of.largest - of.rest);
        decays(bundle);
        EACH_OF_BUNDLE(sum += bundle[j]);
        if (terms)
            EACH_OF_BUNDLE(vec_store(terms + first + j * LANES, bundle[j] * of.factor));
    }
    EACH_VECTOR(count - first, {
        vec term = vec_exp(load(x + first + i, lanes) * of.scale - of.largest - of.rest);
        if (terms)
            store(terms + first + i, term * of.factor, lanes);
        sum += pad(term, lanes, 0);
    });
    return vec_sum(sum);
}

static exponentials below(real largest) {
    return (exponentials){.scale = 1, .largest = largest, .factor = 1};
}

static void fill_row(real *row, real value, int64_t count) {
    EACH_VECTOR(count, store(row + i, vec_splat(value), lanes));
}

static void softmax(void *const *outputs, const void *const *inputs, int64_t count,
                    const keel_attributes *attributes) {
    const real *x = inputs[0];
    real *y = outputs[0], largest = largest_of(x, count);
    if (largest == -INFINITY) {
        fill_row(y, attributes->logarithm ? -INFINITY : 0, count);
    } else if (attributes->logarithm) {
        real log_sum = log(sum_exponentials(NULL, x, count, below(largest)));
        EACH_VECTOR(count, store(y + i, load(x + i, lanes) - largest - log_sum, lanes));
    } else {
        real scale = 1 / sum_exponentials(y, x, count, below(largest));
        EACH_VECTOR(count, store(y + i, load(y + i, lanes) * scale, lanes));
    }
}

/* With g as the gradient of y: y (g - g . y), or for the logarithm g - exp(y) sum(g). */
static void softmax_gradient(void *const *outputs, const void *const *inputs, int64_t count,
                             const keel_attributes *attributes) {
    const real *y = inputs[0], *gradient = inputs[1];
    real *result = outputs[0];
    if (!attributes->logarithm) {
        real along = dot(gradient, y, count);
        EACH_VECTOR(count, store(result + i,
                                 load(y + i, lanes) * (load(gradient + i, lanes) - along), lanes));
    } else if (y[0] == -INFINITY && largest_of(y, count) == -INFINITY) {
        fill_row(result, 0, count);
    } else {
        real total = sum_of(gradient, count);
        EACH_VECTOR(count,
                    store(result + i,
                          load(gradient + i, lanes) - vec_exp(load(y + i, lanes)) * total, lanes));
    }
}

/* For a row whose sums a real cannot hold. A long double holds the square of any double. */
static void normalize_widely(void *const *outputs, const real *x, int64_t count,
                             const keel_attributes *attributes) {
    long double origin = attributes->normalize.about_zero ? 0 : x[0], rest = 0, squares = 0;
    for (int64_t i = 0; !attributes->normalize.about_zero && i < count; i++)
        rest += x[i] - origin;
    rest /= (long double)count;
    for (int64_t i = 0; i < count; i++)
        squares += (x[i] - origin - rest) * (x[i] - origin - rest);
    long double scale = 1 / sqrt(squares / (long double)count + attributes->normalize.epsilon);
    for (int64_t i = 0; i < count; i++)
        ((real *)outputs[0])[i] = (real)((x[i] - origin - rest) * scale);
    *(real *)outputs[1] = (real)scale;
}

/* The deviations from a first mean are small, so their own mean corrects its rounding, and their
 * squares do not cancel however large the values are. */
static void normalize(void *const *outputs, const void *const *inputs, int64_t count,
                      const keel_attributes *attributes) {
    const real *x = inputs[0];
    real *y = outputs[0],
         mean = attributes->normalize.about_zero ? 0 : sum_of(x, count) / (real)count;
    vec sum = vec_splat(0), squares = vec_splat(0);
    EACH_VECTOR(count, {
        vec deviation = pad(load(x + i, lanes) - mean, lanes, 0);
        sum += deviation;
        squares = vec_fma(deviation, deviation, squares);
    });
    real rest = attributes->normalize.about_zero ? 0 : vec_sum(sum) / (real)count,
         variance = vec_sum(squares) / (real)count - rest * rest;
    real spread = (variance < 0 ? 0 : variance) + (real)attributes->normalize.epsilon,
         scale = 1 / sqrt(spread);
    if (count > 0 && !(spread >= keel_least_square(REAL_DTYPE) && spread < INFINITY)) {
        normalize_widely(outputs, x, count, attributes);
        return;
    }
    EACH_VECTOR(count, store(y + i, (load(x + i, lanes) - mean - rest) * scale, lanes));
    *(real *)outputs[1] = scale;
}

/* (g - mean(g) - y mean(g y)) / deviation */
static void normalize_gradient(void *const *outputs, const void *const *inputs, int64_t count,
                               const keel_attributes *attributes) {
    const real *y = inputs[0], *gradient = inputs[1], scale = *(const real *)inputs[2];
    real *result = outputs[0];
    real mean = attributes->normalize.about_zero ? 0 : sum_of(gradient, count) / (real)count,
         along = dot(gradient, y, count) / (real)count;
    EACH_VECTOR(count,
                store(result + i,
                      (load(gradient + i, lanes) - mean - load(y + i, lanes) * along) * scale,
                      lanes));
}

/* Without fused products, so that the bits are those of the plain formula. */
static void rotate(void *const *outputs, const void *const *inputs, int64_t count,
                   const keel_attributes *attributes) {
    const real *x = inputs[0], *cosines = inputs[1], *sines = inputs[2],
               direction = attributes->rotary.turns_back ? -1 : 1;
    real *y = outputs[0];
    const int64_t pairs = attributes->rotary.pairs;
    for (; count > 0; count -= 2 * pairs, x += 2 * pairs, y += 2 * pairs)
        EACH_VECTOR(pairs, {
            vec first = load(x + i, lanes), second = load(x + pairs + i, lanes),
                cosine = load(cosines + i, lanes), sine = load(sines + i, lanes) * direction;
            store(y + i, first * cosine - second * sine, lanes);
            store(y + pairs + i, second * cosine + first * sine, lanes);
        });
}

INLINE vec class_weights(const real *weights, int64_t first, int64_t lanes) {
    return weights ? load(weights + first, lanes) : vec_splat(1);
}

/* With smoothing s, weights w and C classes, the loss is
 *     -(1 - s) w[target] log p[target] - s / C sum(w log p). */
static void cross_entropy(void *const *outputs, const void *const *inputs, int64_t count,
                          const keel_attributes *attributes) {
    const real *x = inputs[0], *weights = inputs[2],
               smoothing = (real)attributes->cross_entropy.smoothing;
    int64_t target = *(const int64_t *)inputs[1];
    real *loss = outputs[0], *weight = outputs[1], *pair = outputs[2];
    if (target == attributes->cross_entropy.ignore_index) {
        *loss = *weight = pair[0] = pair[1] = 0;
        return;
    }
    real largest = largest_of(x, count),
         log_sum = log(sum_exponentials(NULL, x, count, below(largest)));
    *weight = weights ? weights[target] : 1;
    *loss = (1 - smoothing) * *weight * (largest - x[target] + log_sum);
    if (smoothing > 0) {
        vec sum = vec_splat(0);
        EACH_VECTOR(count, sum += pad(class_weights(weights, i, lanes) *
                                          (largest - load(x + i, lanes) + log_sum),
                                      lanes, 0));
        *loss += smoothing / (real)count * vec_sum(sum);
    }
    pair[0] = largest;
    pair[1] = log_sum;
}

static void cross_entropy_gradient(void *const *outputs, const void *const *inputs, int64_t count,
                                   const keel_attributes *attributes) {
    const real *x = inputs[0], *weights = inputs[2], *pair = inputs[3],
               gradient = *(const real *)inputs[4];
    int64_t target = *(const int64_t *)inputs[1];
    real *result = outputs[0], smoothing = (real)attributes->cross_entropy.smoothing;
    if (target == attributes->cross_entropy.ignore_index) {
        fill_row(result, 0, count);
        return;
    }
    real on_target = gradient * (1 - smoothing) * (weights ? weights[target] : 1);
    real on_each = gradient * smoothing / (real)count;
    real total =
        on_target + on_each * (weights && smoothing > 0 ? sum_of(weights, count) : (real)count);
    sum_exponentials(
        result, x, count,
        (exponentials){.scale = 1, .largest = pair[0], .rest = pair[1], .factor = total});
    if (smoothing > 0)
        EACH_VECTOR(count,
                    store(result + i,
                          load(result + i, lanes) - class_weights(weights, i, lanes) * on_each,
                          lanes));
    result[target] -= on_target;
}

#endif
