/* The driver for attention. The operands are first laid out by the keys' heads, so that a block of
 * queries is a plain batch of products, which tensor cores can take. Only that block's scores
 * exist. */
#include "devices/attention.h"
#include "devices/gpu/drivers.h"

enum {
    QUERY_BLOCK = 256,
    MOST_SCORES = 1 << 26
};

typedef struct attention_job {
    keel_gpu *gpu;
    const keel_launch *launch;
    const keel_attention_settings *settings;
    keel_dtype dtype;
    int64_t queries, keys, key_heads, group;
    /* Each is [batch * key heads, time * group, width], where the keys' group is 1. */
    keel_view inputs[3], given, results[3];
} attention_job;

/* From [batch, time, heads, width] to [batch, key heads, time, group, width]. */
static keel_view by_key_head(const attention_job *job, keel_view view) {
    keel_view_insert_axis(&view, WIDTH);
    view.shape.sizes[WIDTH] = view.shape.sizes[HEADS] / job->key_heads;
    view.strides[WIDTH] = view.strides[HEADS];
    view.shape.sizes[HEADS] = job->key_heads;
    view.strides[HEADS] *= view.shape.sizes[WIDTH];
    return keel_swapped(view, TIME, HEADS);
}

static keel_view room_for(const attention_job *job, const keel_view *view, keel_dtype dtype) {
    const int64_t *sizes = view->shape.sizes;
    return keel_gpu_scratch(
        job->gpu, dtype,
        (keel_shape){3,
                     {sizes[BATCH] * job->key_heads, sizes[TIME] * (sizes[HEADS] / job->key_heads),
                      sizes[WIDTH]}});
}

static keel_view lay_out(const attention_job *job, const keel_view *view) {
    keel_view source = by_key_head(job, *view),
              copy = room_for(job, view, job->settings->precision);
    keel_gpu_copy(job->gpu, keel_reshaped(copy, source.shape), &source);
    return copy;
}

void keel_give_attention(keel_gpu *gpu, const keel_launch *launch) {
    const keel_attention_settings *settings = &launch->attributes.attention;
    const int64_t *q = launch->inputs[QUERIES].shape.sizes, *k = launch->inputs[KEYS].shape.sizes;
    keel_dtype dtype = keel_compute_dtype(settings->precision);
    keel_give_tensor(gpu, "mask", &launch->inputs[MASK]);
    keel_give_size(gpu, "queries", q[TIME]);
    keel_give_size(gpu, "keys", k[TIME]);
    keel_give_size(gpu, "group", q[HEADS] / k[HEADS]);
    keel_give_size(gpu, "causal", settings->causal);
    keel_give_real(gpu, "scale", dtype, settings->scale);
    keel_give_tensor(gpu, "random", &launch->inputs[RANDOM]);
    keel_give_integer(gpu, "stream", (int64_t)settings->stream);
    keel_give_integer(gpu, "threshold", (int64_t)(settings->dropout * 0x1p32));
    keel_give_real(gpu, "gain", dtype, 1 / (1 - settings->dropout));
}

static keel_view room_for_scores(const attention_job *job, keel_dtype dtype, int64_t rows,
                                 int64_t keys) {
    return keel_gpu_aligned_scratch(job->gpu, dtype,
                                    (keel_shape){3, {job->inputs->shape.sizes[0], rows, keys}});
}

static void run_softmax(const attention_job *job, keel_range block, const keel_view views[4]) {
    static const char *const names[] = {"scores", "probabilities", "slopes", "score_slopes"};
    keel_gpu *gpu = job->gpu;
    const int64_t *sizes = views->shape.sizes;
    keel_dispatch_begin(gpu, "attention", job->dtype);
    for (int i = 0; i < KEEL_COUNT(names); i++)
        keel_give_tensor(gpu, names[i], &views[i]);
    keel_give_attention(gpu, job->launch);
    keel_give_size(gpu, "key_heads", job->key_heads);
    keel_give_size(gpu, "first", block.begin);
    keel_give_size(gpu, "block", block.end - block.begin);
    keel_give_size(gpu, "length", sizes[2]);
    keel_give_size(gpu, "stride", views->strides[1]);
    keel_dispatch_groups(gpu, keel_give_rows(gpu, sizes[0] * sizes[1], sizes[2]));
}

static void run_block(const attention_job *job, keel_range block) {
    keel_gpu *gpu = job->gpu;
    keel_dtype precision = job->settings->precision;
    int64_t first = block.begin * job->group, rows = (block.end - block.begin) * job->group;
    int64_t seen =
        job->settings->causal ? keel_larger(block.end + job->keys - job->queries, 0) : job->keys;
    keel_view queries = keel_narrowed(job->inputs[QUERIES], 1, first, rows),
              result = keel_narrowed(job->results[QUERIES], 1, first, rows);
    keel_view keys = keel_narrowed(job->inputs[KEYS], 1, 0, seen),
              values = keel_narrowed(job->inputs[VALUES], 1, 0, seen);
    keel_view views[4] = {room_for_scores(job, job->dtype, rows, seen),
                          room_for_scores(job, precision, rows, seen)};
    keel_gpu_multiply(gpu, queries, keel_transposed(keys), views[0], precision, false);
    if (job->launch->kernel == KEEL_KERNEL_ATTENTION) {
        run_softmax(job, block, views);
        keel_gpu_multiply(gpu, views[1], values, result, precision, false);
        return;
    }
    keel_view given = keel_narrowed(job->given, 1, first, rows);
    views[2] = room_for_scores(job, job->dtype, rows, seen);
    views[3] = room_for_scores(job, precision, rows, seen);
    keel_gpu_multiply(gpu, given, keel_transposed(values), views[2], precision, false);
    run_softmax(job, block, views);
    keel_gpu_multiply(gpu, views[3], keys, result, precision, false);
    keel_gpu_multiply(gpu, keel_transposed(views[3]), queries,
                      keel_narrowed(job->results[KEYS], 1, 0, seen), precision, true);
    keel_gpu_multiply(gpu, keel_transposed(views[1]), given,
                      keel_narrowed(job->results[VALUES], 1, 0, seen), precision, true);
}

static void run_blocks(attention_job *job) {
    keel_gpu *gpu = job->gpu;
    const keel_launch *launch = job->launch;
    for (int i = QUERIES; i <= VALUES; i++)
        job->inputs[i] = lay_out(job, &launch->inputs[i]);
    if (launch->kernel == KEEL_KERNEL_ATTENTION_GRADIENT)
        job->given = lay_out(job, &launch->inputs[RESULT_SLOPES]);
    for (int i = 0; i < launch->output_count; i++) {
        job->results[i] = room_for(job, &launch->outputs[i], launch->outputs[i].dtype);
        if (i != QUERIES)
            keel_gpu_copy(gpu, job->results[i], NULL);
    }
    int64_t per_query = keel_larger(job->inputs->shape.sizes[0] * job->group * job->keys, 1);
    int64_t at_once = keel_power_of_two(MOST_SCORES / per_query / 2, QUERY_BLOCK);
    size_t used = gpu->scratch_used;
    for (int64_t first = 0; first < job->queries; first += at_once, gpu->scratch_used = used)
        run_block(job, (keel_range){first, keel_smaller(first + at_once, job->queries)});
    for (int i = 0; i < launch->output_count; i++) {
        keel_view destination = by_key_head(job, launch->outputs[i]),
                  source = keel_reshaped(job->results[i], destination.shape);
        keel_gpu_copy(gpu, destination, &source);
    }
}

static void run_with_cache(const attention_job *job) {
    static const char *const names[] = {"q", "k", "v", [PAST_KEYS] = "past_k", "past_v"},
                             *const axes[] = {"_batch", "_time", "_head", "_width"};
    keel_gpu *gpu = job->gpu;
    const keel_view *inputs = job->launch->inputs;
    const int64_t *sizes = inputs->shape.sizes;
    int64_t room = inputs[PAST_KEYS].shape.sizes[TIME],
            rows = sizes[BATCH] * sizes[TIME] * sizes[HEADS];
    keel_gpu_check_indices(gpu, &inputs[PAST_LENGTH], room, room, "the length", "cached positions");
    keel_view scores = keel_gpu_scratch(gpu, job->dtype, (keel_shape){2, {rows, room + job->keys}});
    keel_dispatch_begin(gpu, "cached_attention", job->dtype);
    KEEL_DEFINE(gpu, "PRECISION", keel_gpu_type(job->settings->precision));
    for (int i = 0; i < KEEL_COUNT(names); i++) {
        for (int axis = 0; names[i] && axis < KEEL_COUNT(axes); axis++)
            keel_give_stride(gpu, names[i], axes[axis], inputs[i].strides[axis]);
        if (names[i])
            keel_give_tensor(gpu, names[i], &inputs[i]);
    }
    keel_give_attention(gpu, job->launch);
    keel_give_tensor(gpu, "past_length", &inputs[PAST_LENGTH]);
    keel_give_tensor(gpu, "scores", &scores);
    keel_give_tensor(gpu, "result", job->launch->outputs);
    keel_give_size(gpu, "stride", room + job->keys);
    keel_give_size(gpu, "heads", sizes[HEADS]);
    keel_give_size(gpu, "width", sizes[WIDTH]);
    keel_dispatch_groups(gpu, keel_give_rows(gpu, rows, INT32_MAX));
}

void keel_gpu_attention(keel_gpu *gpu, const keel_launch *launch) {
    const keel_attention_settings *settings = &launch->attributes.attention;
    const int64_t *q = launch->inputs[QUERIES].shape.sizes, *k = launch->inputs[KEYS].shape.sizes;
    attention_job job = {gpu,     launch,  settings, keel_compute_dtype(settings->precision),
                         q[TIME], k[TIME], k[HEADS], q[HEADS] / k[HEADS]};
    if (launch->kernel == KEEL_KERNEL_ATTENTION && launch->inputs[PAST_LENGTH].storage)
        run_with_cache(&job);
    else if (!keel_gpu_fuse_attention(gpu, launch))
        run_blocks(&job);
}
