/* The driver for kernels that work by rows. */
#include "devices/gpu/drivers.h"
#include "tensor/magnitude.h"

void keel_gpu_rows(keel_gpu *gpu, const keel_launch *launch) {
    static const char *const inputs[] = {"in0", "in1", "in2", "in3", "in4"};
    static const char *const outputs[] = {"out0", "out1", "out2"};
    const keel_attributes *attributes = &launch->attributes;
    keel_shape rows = launch->inputs->shape;
    int64_t length = rows.sizes[--rows.rank];
    keel_dtype dtype = keel_compute_dtype(launch->inputs->dtype);
    bool is_loss = launch->kernel >= KEEL_KERNEL_CROSS_ENTROPY,
         is_norm = !is_loss && launch->kernel >= KEEL_KERNEL_NORMALIZE;
    if (launch->kernel == KEEL_KERNEL_CROSS_ENTROPY)
        keel_gpu_check_indices(gpu, &launch->inputs[1], length,
                               attributes->cross_entropy.ignore_index, "target", "classes");
    keel_dispatch_begin(gpu, "rows", dtype);
    keel_define_variant(gpu, keel_launch_name(launch));
    for (int i = 0; i < launch->input_count; i++)
        keel_give_tensor(gpu, inputs[i], &launch->inputs[i]);
    for (int i = 0; i < launch->output_count && i < KEEL_COUNT(outputs); i++)
        keel_give_tensor(gpu, outputs[i], &launch->outputs[i]);
    keel_give_size(gpu, "length", length);
    keel_give_size(gpu, "variant",
                   is_norm ? attributes->normalize.about_zero : !is_loss && attributes->logarithm);
    keel_give_real(gpu, "setting", dtype,
                   is_norm   ? attributes->normalize.epsilon
                   : is_loss ? attributes->cross_entropy.smoothing
                             : 0);
    keel_give_real(gpu, "least", dtype, keel_least_square(dtype));
    keel_give_real(gpu, "shrinking", dtype, keel_shrinking_unit(dtype));
    keel_give_integer(gpu, "ignored", is_loss ? attributes->cross_entropy.ignore_index : 0);
    keel_dispatch_groups(gpu, keel_give_rows(gpu, keel_shape_count(&rows), length));
}
