/* What the drivers for convolution share. */
#ifndef KEEL_DEVICES_CPU_CONVOLUTION_H
#define KEEL_DEVICES_CPU_CONVOLUTION_H

#include "devices/cpu/cpu.h"

/* The operands of any of the three kernels. The weight is [outputs, inputs of a group, taps]. */
typedef struct keel_convolution_operands {
    const keel_view *large, *small, *weight;
    const char *bias; /* or NULL */
} keel_convolution_operands;

static inline keel_convolution_operands keel_sort_convolution(const keel_launch *launch) {
    const keel_view *inputs = launch->inputs, *result = launch->outputs;
    if (launch->kernel == KEEL_KERNEL_CONVOLVE_WEIGHTS)
        return (keel_convolution_operands){inputs, inputs + 1, result};
    bool transposed = launch->kernel == KEEL_KERNEL_CONVOLVE_TRANSPOSED;
    return (keel_convolution_operands){transposed ? result : inputs, transposed ? inputs : result,
                                       inputs + 1, keel_cpu_address(inputs + 2)};
}

/* This way suits any launch. */
void keel_convolve_patches(keel_cpu *cpu, const keel_launch *launch);

/* The second is for a launch that the first accepts. */
bool keel_has_narrow_groups(const keel_launch *launch);
void keel_convolve_in_groups(keel_cpu *cpu, const keel_launch *launch);

/* Copies some outputs' filters from [inputs, taps] to [taps, inputs], or with `back` the other way.
 * In the second layout, which `turned` has, the outputs are `stride` elements apart. */
void keel_turn_filters(const keel_view *weight, keel_range outputs, char *turned, int64_t stride,
                       bool back);

#endif
