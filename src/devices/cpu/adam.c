/* The driver for Adam. It allocates nothing, so an update cannot fail half done. */
#include "devices/cpu/cpu.h"
#include "tensor/magnitude.h"
#include "tensor/operands.h"

#include <math.h>

enum {
    CHUNK = 1024,
    COST_PER_VALUE = 4
};

typedef struct adam_job {
    const keel_cpu *cpu;
    const keel_launch *launch;
    keel_adam_step step;
} adam_job;

static char *element(const keel_view *view, int64_t index) {
    return keel_cpu_address(view) + index * keel_element_bytes(view->dtype);
}

static void run_part(void *argument, keel_range range, int thread) {
    const adam_job *job = argument;
    const keel_view *outputs = job->launch->outputs,
                    *gradient = &job->launch->inputs[ADAM_GRADIENT];
    keel_dtype dtype = outputs[ADAM_WEIGHT].dtype;
    const keel_kernels *kernels = keel_cpu_kernels(job->cpu, dtype);
    int64_t chunk = keel_is_half(dtype) ? CHUNK : range.end;
    for (int64_t first = range.begin; first < range.end; first += chunk) {
        int64_t count = keel_smaller(chunk, range.end - first);
        char *weight = element(&outputs[ADAM_WEIGHT], first),
             *means = element(&outputs[ADAM_MEANS], first),
             *squares = element(&outputs[ADAM_SQUARES], first);
        if (!keel_is_half(dtype)) {
            kernels->adam(weight, means, squares, element(gradient, first), count, &job->step);
            continue;
        }
        float weights[CHUNK], gradients[CHUNK];
        kernels->widen(weights, weight, dtype, count);
        kernels->widen(gradients, element(gradient, first), dtype, count);
        kernels->adam(weights, means, squares, gradients, count, &job->step);
        kernels->narrow(weight, dtype, weights, count);
    }
}

void keel_cpu_adam(keel_cpu *cpu, const keel_launch *launch) {
    const char *skip = keel_cpu_address(&launch->inputs[ADAM_SKIP]);
    if (skip && *skip)
        return;
    const keel_adam_settings *settings = &launch->attributes.adam;
    double rate = *(const float *)keel_cpu_address(&launch->inputs[ADAM_RATE]);
    double steps = (double)++*(int64_t *)keel_cpu_address(&launch->outputs[ADAM_STEPS]);
    keel_adam_step step = {
        .settings = *settings,
        .gradient_factors = {keel_cpu_number(&launch->inputs[ADAM_FIRST_FACTOR], 0, 1),
                             keel_cpu_number(&launch->inputs[ADAM_SECOND_FACTOR], 0, 1)},
        .least_square = keel_least_square_beside(launch->outputs->dtype, settings->epsilon),
        .weight_factor = 1 - rate * settings->decoupled_decay,
        .step_size = rate / (1 - pow(settings->beta1, steps)),
        .root_correction = 1 / sqrt(1 - pow(settings->beta2, steps)),
    };
    int64_t count = keel_shape_count(&launch->inputs[ADAM_GRADIENT].shape);
    keel_cpu_run(cpu, count * COST_PER_VALUE, count, KEEL_MAX_LANES, run_part,
                 &(adam_job){cpu, launch, step});
}
