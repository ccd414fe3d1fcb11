/* The driver for kernels that work by rows. */
#include "devices/gpu/drivers.h"
#include "tensor/magnitude.h"
#include "tensor/operands.h"

/* What `variant`, `setting` and `number` mean is up to each part of the template. */
static void dispatch(keel_gpu *gpu, const keel_launch *launch, bool variant, double setting,
                     int64_t number) {
    static const char *const inputs[] = {"in0", "in1", "in2", "in3", "in4"};
    static const char *const outputs[] = {"out0", "out1", "out2"};
    keel_shape rows = launch->inputs->shape;
    int64_t length = rows.sizes[--rows.rank];
    keel_dtype dtype = keel_compute_dtype(launch->inputs->dtype);
    keel_dispatch_begin(gpu, "rows", dtype);
    keel_define_variant(gpu, keel_launch_name(launch));
    for (int i = 0; i < launch->input_count; i++)
        keel_give_tensor(gpu, inputs[i], &launch->inputs[i]);
    for (int i = 0; i < launch->output_count && i < KEEL_COUNT(outputs); i++)
        keel_give_tensor(gpu, outputs[i], &launch->outputs[i]);
    keel_give_size(gpu, "length", length);
    if (launch->kernel == KEEL_KERNEL_ROTATE)
        keel_give_size(gpu, "angles", keel_shape_count(&launch->inputs[ROTATE_SINES].shape));
    keel_give_size(gpu, "variant", variant);
    keel_give_real(gpu, "setting", dtype, setting);
    keel_give_real(gpu, "least", dtype, keel_least_square(dtype));
    keel_give_real(gpu, "shrinking", dtype, keel_shrinking_unit(dtype));
    keel_give_integer(gpu, "number", number);
    keel_dispatch_groups(gpu, keel_give_rows(gpu, keel_shape_count(&rows), length));
}

void keel_gpu_rows(keel_gpu *gpu, const keel_launch *launch) {
    const keel_attributes *attributes = &launch->attributes;
    if (launch->kernel == KEEL_KERNEL_NORMALIZE || launch->kernel == KEEL_KERNEL_NORMALIZE_GRADIENT)
        dispatch(gpu, launch, attributes->normalize.about_zero, attributes->normalize.epsilon, 0);
    else if (launch->kernel == KEEL_KERNEL_ROTATE)
        dispatch(gpu, launch, attributes->rotary.turns_back, 0, attributes->rotary.pairs);
    else
        dispatch(gpu, launch, attributes->logarithm, 0, 0);
}

void keel_gpu_cross_entropy(keel_gpu *gpu, const keel_launch *launch) {
    const keel_cross_entropy_settings *settings = &launch->attributes.cross_entropy;
    const keel_shape *logits = &launch->inputs[LOSS_LOGITS].shape;
    if (launch->kernel == KEEL_KERNEL_CROSS_ENTROPY)
        keel_gpu_check_indices(gpu, &launch->inputs[LOSS_TARGETS], logits->sizes[logits->rank - 1],
                               settings->ignore_index, "target", "classes");
    dispatch(gpu, launch, false, settings->smoothing, settings->ignore_index);
}
