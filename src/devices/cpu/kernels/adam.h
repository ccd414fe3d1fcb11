/* Adam and AdamW in one pass: 16 bytes read and 12 written for each f32 parameter. */
#ifndef KEEL_DEVICES_CPU_KERNELS_ADAM_H
#define KEEL_DEVICES_CPU_KERNELS_ADAM_H

#include "devices/cpu/kernels/lanes.h"

static void adam(void *weight, void *first, void *second, const void *gradient, int64_t count,
                 const keel_adam_step *step) {
    real *weights = weight, *means = first, *squares = second;
    const keel_adam_settings *settings = &step->settings;
    const vec gradient_factor = vec_splat((real)step->gradient_factor),
              weight_factor = vec_splat((real)step->weight_factor);
    const vec decay = vec_splat((real)settings->coupled_decay),
              epsilon = vec_splat((real)settings->epsilon);
    const vec mean_rate = vec_splat((real)(1 - settings->beta1));
    const vec beta2 = vec_splat((real)settings->beta2),
              square_rate = vec_splat((real)(1 - settings->beta2));
    const vec root_correction = vec_splat((real)step->root_correction),
              descent = vec_splat((real)-step->step_size);
    EACH_VECTOR(count, {
        vec value = load(weights + i, lanes), mean = load(means + i, lanes);
        vec slope =
            vec_fma(value, decay, load((const real *)gradient + i, lanes) * gradient_factor);
        mean = vec_fma(slope - mean, mean_rate, mean);
        vec square = vec_fma(slope * square_rate, slope, load(squares + i, lanes) * beta2);
        vec direction = mean / vec_fma(vec_sqrt(square), root_correction, epsilon);
        store(means + i, mean, lanes);
        store(squares + i, square, lanes);
        store(weights + i, vec_fma(direction, descent, value * weight_factor), lanes);
    });
}

#endif
