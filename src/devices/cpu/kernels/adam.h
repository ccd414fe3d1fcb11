/* Adam and AdamW in one pass: 16 bytes read and 12 written for each f32 parameter. */
#ifndef KEEL_DEVICES_CPU_KERNELS_ADAM_H
#define KEEL_DEVICES_CPU_KERNELS_ADAM_H

#include "devices/cpu/kernels/squares.h"

static void adam(void *weight, void *first, void *second, const void *gradient, int64_t count,
                 const keel_adam_step *step) {
    real *weights = weight, *means = first, *squares = second;
    const keel_adam_settings *settings = &step->settings;
    const vec first_factor = vec_splat((real)step->gradient_factors[0]),
              second_factor = vec_splat((real)step->gradient_factors[1]),
              least = vec_splat((real)step->least_square),
              weight_factor = vec_splat((real)step->weight_factor);
    const vec decay = vec_splat((real)settings->coupled_decay),
              epsilon = vec_splat((real)settings->epsilon);
    const vec mean_rate = vec_splat((real)(1 - settings->beta1));
    const vec beta2 = vec_splat((real)settings->beta2),
              square_rate = vec_splat((real)(1 - settings->beta2));
    const vec root_correction = vec_splat((real)step->root_correction),
              descent = vec_splat((real)-step->step_size);
    EACH_VECTOR(count, {
        vec value = load(weights + i, lanes), old_mean = load(means + i, lanes),
            old_square = load(squares + i, lanes);
        vec slope = vec_fma(value, decay,
                            load((const real *)gradient + i, lanes) * first_factor * second_factor);
        vec mean = vec_fma(slope - old_mean, mean_rate, old_mean);
        vec square = vec_fma(slope * square_rate, slope, old_square * beta2);
        vec direction = mean / vec_fma(vec_sqrt(square), root_correction, epsilon);
        mask far = is_out_of_range(old_square, square, least);
        if (__builtin_expect(vec_any(far), false)) {
            vec root = follow_root(old_square, slope, beta2, square_rate);
            mean = vec_select(far, vec_fma(slope, mean_rate, old_mean * (1 - mean_rate)), mean);
            square = vec_select(far, square_or_root(root, least), square);
            direction = vec_select(far, mean / (root + epsilon / root_correction) / root_correction,
                                   direction);
        }
        store(means + i, mean, lanes);
        store(squares + i, square, lanes);
        store(weights + i, vec_fma(direction, descent, value * weight_factor), lanes);
    });
}

#endif
