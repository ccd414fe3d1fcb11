/* The driver for attention on tensor cores. */
#include "devices/attention.h"
#include "devices/gpu/drivers.h"

#include <math.h>

enum {
    MOST_WIDTH = 128
};

typedef struct fused_job {
    const keel_launch *launch;
    keel_view inputs[3], given, notes;
} fused_job;

/* Rows are read 16 bytes at a time. */
static keel_view as_rows(keel_gpu *gpu, const keel_view *view, keel_dtype precision) {
    return view->dtype == precision && keel_gpu_is_aligned(view, WIDTH)
               ? *view
               : keel_gpu_copy_as(gpu, view, precision);
}

static void give_rows(keel_gpu *gpu, const char *name, const keel_view *view) {
    keel_give_tensor(gpu, name, view);
    keel_give_stride(gpu, name, "_batch", view->strides[BATCH]);
    keel_give_stride(gpu, name, "_time", view->strides[TIME]);
    keel_give_stride(gpu, name, "_head", view->strides[HEADS]);
}

/* A group takes some rows of one head of `result`. The tile and the groups on a multiprocessor are
 * the most that leave a thread enough registers. */
static void run(keel_gpu *gpu, const fused_job *job, const char *variant, const keel_view *result) {
    const keel_attention_settings *settings = &job->launch->attributes.attention;
    const int64_t *sizes = result->shape.sizes;
    bool of_keys = result != job->launch->outputs, is_narrow = sizes[WIDTH] <= MOST_WIDTH / 2;
    keel_dispatch_begin(gpu, "fused_attention", KEEL_F32);
    keel_define_variant(gpu, variant);
    KEEL_DEFINE(gpu, "PRECISION", keel_gpu_type(settings->precision));
    KEEL_DEFINE(gpu, "WIDTH", keel_digits_of((int)keel_round_up(sizes[WIDTH], 16)).text);
    bool is_light = is_narrow && !job->given.storage && settings->dropout == 0;
    KEEL_DEFINE(gpu, "TILE", is_light ? "32" : is_narrow ? "64" : of_keys ? "16" : "32");
    KEEL_DEFINE(gpu, "RESIDENT_GROUPS", is_light ? "2" : "1");
    give_rows(gpu, "q", &job->inputs[QUERIES]);
    give_rows(gpu, "k", &job->inputs[KEYS]);
    give_rows(gpu, "v", &job->inputs[VALUES]);
    give_rows(gpu, "slope", &job->given);
    give_rows(gpu, "result", result);
    give_rows(gpu, "value_result", result + of_keys);
    keel_give_tensor(gpu, "notes", &job->notes);
    keel_give_attention(gpu, job->launch);
    keel_give_real(gpu, "score_scale", KEEL_F32, settings->scale * M_LOG2E);
    keel_give_size(gpu, "batches", sizes[BATCH]);
    keel_give_size(gpu, "heads", job->inputs->shape.sizes[HEADS]);
    keel_give_size(gpu, "width", sizes[WIDTH]);
    keel_dispatch_groups(gpu, sizes[BATCH] * sizes[HEADS] *
                                  keel_divide_up(sizes[TIME], gpu->group_size / 2));
}

bool keel_gpu_fuse_attention(keel_gpu *gpu, const keel_launch *launch) {
    keel_dtype precision = launch->attributes.attention.precision;
    const int64_t *sizes = launch->inputs->shape.sizes;
    if (!gpu->has_tensor_cores || !keel_is_half(precision) || sizes[WIDTH] == 0 ||
        sizes[WIDTH] > MOST_WIDTH || sizes[WIDTH] % KEEL_ROW_UNIT != 0)
        return false;
    fused_job job = {launch};
    for (int i = QUERIES; i <= VALUES; i++)
        job.inputs[i] = as_rows(gpu, &launch->inputs[i], precision);
    if (launch->kernel == KEEL_KERNEL_ATTENTION) {
        run(gpu, &job, "attention", launch->outputs);
        return true;
    }
    job.given = as_rows(gpu, &launch->inputs[RESULT_SLOPES], precision);
    job.notes = keel_gpu_scratch(gpu, KEEL_F32,
                                 (keel_shape){4, {sizes[BATCH], sizes[HEADS], sizes[TIME], 2}});
    run(gpu, &job, "attention_queries", &launch->outputs[QUERIES]);
    run(gpu, &job, "attention_keys", &launch->outputs[KEYS]);
    return true;
}
