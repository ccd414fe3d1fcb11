/* The driver for the CRF on scores of any size. It computes in f64 wherever the device has that. */
#include "devices/gpu/drivers.h"
#include "tensor/operands.h"

enum {
    TABLES = 4 /* that crf.cl keeps, each in the shape of the emissions */
};

static void dispatch(keel_gpu *gpu, const keel_launch *launch, const keel_view *tables,
                     const char *variant, int64_t threads) {
    static const char *const outputs[] = {"out0", "out1", "out2", "out3"};
    const char *const *inputs = keel_kernel_table[KEEL_KERNEL_CRF_GRADIENT].inputs;
    const int64_t *sizes = launch->inputs->shape.sizes;
    keel_dispatch_begin(gpu, "crf", tables->dtype);
    keel_define_variant(gpu, variant);
    for (int i = 0; i <= CRF_UPSTREAM; i++)
        keel_give_tensor(gpu, inputs[i], i < launch->input_count ? &launch->inputs[i] : NULL);
    for (int i = 0; i < KEEL_COUNT(outputs); i++)
        keel_give_tensor(gpu, outputs[i], i < launch->output_count ? &launch->outputs[i] : NULL);
    keel_give_tensor(gpu, "tables", tables);
    keel_give_size(gpu, "batch", sizes[0]);
    keel_give_size(gpu, "time", sizes[1]);
    keel_give_size(gpu, "tags", sizes[2]);
    keel_dispatch_each(gpu, threads);
}

void keel_gpu_crf(keel_gpu *gpu, const keel_launch *launch) {
    const keel_shape *shape = &launch->inputs->shape;
    int64_t count = keel_shape_count(shape), tags = shape->sizes[2];
    keel_view tables =
        keel_gpu_scratch(gpu, gpu->device.lacks_f64 ? launch->inputs->dtype : KEEL_F64,
                         (keel_shape){2, {TABLES, keel_larger(count, 1)}});
    dispatch(gpu, launch, &tables, "crf", shape->sizes[0]);
    if (launch->kernel == KEEL_KERNEL_CRF_GRADIENT)
        dispatch(gpu, launch, &tables, "crf_gradient", keel_larger(count, tags * tags));
}
