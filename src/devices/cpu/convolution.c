/* The driver for convolution, which chooses among three ways by the shapes. */
#include "devices/cpu/winograd.h"

enum {
    AT_ONCE = 2048
};

#define TURN(type)                                                                                 \
    for (int64_t tap = 0; tap < taps; tap++)                                                       \
        for (int64_t input = 0; input < inputs; input++)                                           \
            if (back)                                                                              \
                ((type *)stored)[input * taps + tap] = ((type *)row)[tap * inputs + input];        \
            else                                                                                   \
                ((type *)row)[tap * inputs + input] = ((type *)stored)[input * taps + tap];

void keel_turn_filters(const keel_view *weight, keel_range outputs, char *turned, int64_t stride,
                       bool back) {
    const int64_t *sizes = weight->shape.sizes, inputs = sizes[1], taps = sizes[2] * sizes[3],
                  bytes = keel_element_bytes(weight->dtype);
    for (int64_t output = outputs.begin; output < outputs.end; output++) {
        char *stored = keel_cpu_address(weight) + output * inputs * taps * bytes,
             *row = turned + output * stride * bytes;
        if (bytes == 2)
            TURN(uint16_t)
        else if (bytes == 4)
            TURN(uint32_t)
        else
            TURN(uint64_t)
    }
}

static bool is_finite(const keel_cpu *cpu, const keel_view *result, int64_t image) {
    int64_t length = keel_shape_count(&result->shape) / result->shape.sizes[0],
            bytes = keel_element_bytes(result->dtype);
    float stage[AT_ONCE];
    for (int64_t first = 0; first < length; first += AT_ONCE) {
        int64_t count = keel_smaller(AT_ONCE, length - first);
        char *values = keel_cpu_address(result) + (image * length + first) * bytes;
        if (cpu->kernels->fold(KEEL_FOLD_NONFINITE,
                               keel_cpu_as_reals(cpu, values, result->dtype, count, (char *)stage),
                               count) != 0)
            return false;
    }
    return true;
}

static keel_view some_images(keel_view view, int64_t first, int64_t end) {
    view.offset += first * (keel_shape_count(&view.shape) / view.shape.sizes[0]);
    view.shape.sizes[0] = end - first;
    return view;
}

/* So NaN and infinity stand where a direct convolution puts them, and the finite images keep their
 * bits. */
static void redo_spoilt_images(keel_cpu *cpu, const keel_launch *launch) {
    for (int64_t first = 0, end; first < launch->outputs->shape.sizes[0]; first = end + 1) {
        end = first;
        while (end < launch->outputs->shape.sizes[0] && !is_finite(cpu, launch->outputs, end))
            end++;
        if (end == first)
            continue;
        keel_view inputs[] = {some_images(launch->inputs[0], first, end), launch->inputs[1],
                              launch->inputs[2]},
                  result = some_images(*launch->outputs, first, end);
        keel_launch part = *launch;
        part.inputs = inputs;
        part.outputs = &result;
        keel_convolve_patches(cpu, &part);
    }
}

void keel_cpu_convolve(keel_cpu *cpu, const keel_launch *launch) {
    bool for_weights = launch->kernel == KEEL_KERNEL_CONVOLVE_WEIGHTS;
    if (keel_has_narrow_groups(launch))
        keel_convolve_in_groups(cpu, launch);
    else if (!keel_winograd_pays(launch) || (for_weights && !keel_winograd_weights(cpu, launch)))
        keel_convolve_patches(cpu, launch);
    else if (!for_weights && !keel_winograd_convolve(cpu, launch))
        redo_spoilt_images(cpu, launch);
}
