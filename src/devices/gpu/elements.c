/* The drivers for kernels with a thread for each element: random fills, Adam, and the user's own.
 */
#include "base/number.h"
#include "devices/gpu/drivers.h"
#include "tensor/magnitude.h"

#include <inttypes.h>
#include <math.h>

void keel_gpu_random(keel_gpu *gpu, const keel_launch *launch) {
    static const char *const variants[] = {"uniform", "normal", "bernoulli", "integers"};
    const keel_attributes *attributes = &launch->attributes;
    keel_dtype dtype = launch->outputs->dtype == KEEL_F64 ? KEEL_F64 : KEEL_F32;
    int64_t count = keel_shape_count(&launch->outputs->shape);
    keel_dispatch_begin(gpu, "random", dtype);
    keel_define_variant(gpu, variants[attributes->random.distribution]);
    keel_give_operands(gpu, launch);
    keel_give_integer(gpu, "stream", (int64_t)attributes->random.stream);
    keel_give_integer(gpu, "low", attributes->random.low);
    keel_give_integer(gpu, "range", (int64_t)attributes->random.range);
    keel_give_integer(gpu, "threshold", (int64_t)ceil(fmin(attributes->random.scale, 1) * 0x1p24));
    keel_give_real(gpu, "shift", dtype, attributes->random.shift);
    keel_give_real(gpu, "scale", dtype, attributes->random.scale);
    keel_give_size(gpu, "count", count);
    keel_dispatch_each(gpu, count);
}

void keel_gpu_adam(keel_gpu *gpu, const keel_launch *launch) {
    const keel_adam_settings *adam = &launch->attributes.adam;
    const struct {
        const char *name;
        double value;
    } settings[] = {{"log_beta1", log(adam->beta1)},
                    {"log_beta2", log(adam->beta2)},
                    {"mean_rate", 1 - adam->beta1},
                    {"square_rate", 1 - adam->beta2},
                    {"beta2", adam->beta2},
                    {"epsilon", adam->epsilon},
                    {"least", keel_least_square_beside(launch->outputs->dtype, adam->epsilon)},
                    {"coupled_decay", adam->coupled_decay},
                    {"decoupled_decay", adam->decoupled_decay}};
    keel_dtype dtype = keel_compute_dtype(launch->outputs->dtype);
    int64_t count = keel_shape_count(&launch->outputs->shape);
    int64_t threads = keel_divide_up(count, 4);
    int launches = threads > 0 && threads <= gpu->group_size ? 1 : 2;
    for (int number = 0; number < launches; number++) {
        keel_dispatch_begin(gpu, "adam", dtype);
        keel_give_operands(gpu, launch);
        for (int i = 0; i < KEEL_COUNT(settings); i++)
            keel_give_real(gpu, settings[i].name, dtype, settings[i].value);
        keel_give_size(gpu, "count", number == 0 ? count : 0);
        keel_give_size(gpu, "counts", number == launches - 1);
        keel_dispatch_each(gpu, number == 0 ? threads : 1);
    }
}

void keel_gpu_own_kernel(keel_gpu *gpu, const keel_launch *launch) {
    keel_dispatch_begin(gpu, "own", keel_compute_dtype(launch->outputs->dtype));
    char name[32];
    for (int i = 0; i <= launch->input_count; i++) {
        const keel_view *view = i < launch->input_count ? &launch->inputs[i] : launch->outputs;
        keel_format(name, sizeof name, i < launch->input_count ? "input%d" : "output", i);
        keel_give_tensor(gpu, name, view);
        keel_give_stride(gpu, name, "_count", keel_shape_count(&view->shape));
    }
    gpu->dispatch.body = launch->attributes.source;
    keel_format(name, sizeof name, "%016" PRIx64, keel_hash(keel_span_of(gpu->dispatch.body)));
    KEEL_WRITE(gpu, "#define BODY_", name, "\n");
    keel_dispatch_each(gpu, keel_shape_count(&launch->outputs->shape));
}
