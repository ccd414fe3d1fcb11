/* Quantizing on the host: between floats and blocks, and between the two layouts of blocks. */
#include "base/float_mode.h"
#include "ops/quantized.h"

#include <keel/keel.h>

#include <stdatomic.h>
#include <string.h>

enum {
    VALUES_FOR_A_THREAD = 1 << 15
};

typedef struct host_job {
    const keel_block_format *format;
    uint8_t *blocks;
    int64_t count; /* of blocks; or of rows, where the layout changes */

    char *values;
    atomic_bool has_failed;

    int64_t row_bytes;
    uint8_t *scratch; /* a group for each thread */
    bool interleaves;
} host_job;

static keel_shares shares_for(const keel_context *context, int64_t values, int64_t tasks,
                              int64_t unit) {
    int64_t most = keel_smaller(keel_pool_threads(context->pool), keel_divide_up(tasks, unit));
    int threads = (int)keel_larger(keel_smaller(values / VALUES_FOR_A_THREAD, most), 1);
    return (keel_shares){.tasks = tasks, .unit = unit, .pieces = threads, .threads = threads};
}

/* The pool's threads flush denormals, so the caller's must too. */
static void run_on_host(keel_context *context, keel_shares shares, keel_job function,
                        host_job *job) {
    uint64_t mode = keel_flush_denormals();
    keel_pool_run(context->pool, shares, function, job);
    keel_restore_float_mode(mode);
}

static void pack_part(void *argument, keel_range share, int thread) {
    host_job *job = argument;
    const keel_block_format *format = job->format;
    const float *values = (const float *)job->values + share.begin * format->values;
    if (!keel_pack_blocks(format, job->blocks + share.begin * format->bytes, values,
                          (share.end - share.begin) * format->values))
        atomic_store(&job->has_failed, true);
}

static void unpack_part(void *argument, keel_range share, int thread) {
    const host_job *job = argument;
    const keel_block_format *format = job->format;
    keel_unpack_blocks(format, (float *)job->values + share.begin * format->values,
                       job->blocks + share.begin * format->bytes,
                       (share.end - share.begin) * format->values);
}

static const keel_block_format *check_format(const char *subject, keel_tensor *x,
                                             keel_quantization id) {
    const keel_block_format *format = keel_block_format_of(id);
    if (!keel_check_readable(subject, x))
        return NULL;
    return format ? format
                  : KEEL_FAIL(x->context, KEEL_ERROR_ARGUMENT, "%s: %d is no keel_quantization",
                              subject, (int)id);
}

static bool check_whole_blocks(const char *subject, keel_tensor *x, const keel_block_format *format,
                               int unit) {
    return (keel_rank(x) > 0 && keel_size(x, -1) % unit == 0) ||
           KEEL_REFUSE(x->context, KEEL_ERROR_SHAPE,
                       "%s: for %s, the last axis of %s must be a multiple of %d", subject,
                       format->name, KEEL_SHOW(&x->view.shape), unit);
}

bool keel_check_packs(keel_context *context, const char *subject, int64_t id) {
    const keel_block_format *format = keel_block_format_of(id);
    if (!format)
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT, "%s: %" PRId64 " is no keel_quantization",
                           subject, id);
    return format->pack || KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                                       "%s: keel reads %s, but quantizes only to q8_0 and q4_0",
                                       subject, format->name);
}

static keel_tensor *on_host(keel_tensor *x, keel_dtype dtype) {
    return keel_contiguous(keel_cast(keel_to_device(keel_detach(x), "cpu"), dtype));
}

/* A tensor on the host like `x`, with `to` elements of that dtype for each `from` of a row. */
static keel_tensor *new_rows(const char *subject, keel_tensor *x, keel_dtype dtype, int from,
                             int to) {
    keel_shape shape = x->view.shape;
    shape.sizes[shape.rank - 1] = shape.sizes[shape.rank - 1] / from * to;
    return keel_check_shape(x->context, subject, &shape)
               ? keel_tensor_new(x->context, x->context->cpu, dtype, &shape)
               : NULL;
}

keel_tensor *keel_quantize_as(const char *subject, keel_tensor *x, keel_quantization format) {
    const keel_block_format *traits = check_format(subject, x, format);
    if (!traits || !keel_check_packs(x->context, subject, format) ||
        !keel_check_float(subject, x) || !check_whole_blocks(subject, x, traits, traits->values))
        return NULL;
    keel_context *context = x->context;
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *blocks = new_rows(subject, x, KEEL_U8, traits->values, traits->bytes);
    host_job job = {.format = traits,
                    .blocks = (uint8_t *)keel_data(blocks),
                    .count = keel_numel(x) / traits->values,
                    .values = (char *)keel_data(on_host(x, KEEL_F32))};
    atomic_init(&job.has_failed, false);
    if (keel_usable(context))
        run_on_host(context, shares_for(context, keel_numel(x), job.count, 1), pack_part, &job);
    if (atomic_load(&job.has_failed))
        keel_raise(context, KEEL_ERROR_ARGUMENT, "%s: a value is NaN, infinite or too large for %s",
                   subject, traits->name);
    return keel_scope_escape(scope, keel_to_device(blocks, keel_tensor_device(x)));
}

keel_tensor *keel_quantize(keel_tensor *x, keel_quantization format) {
    return keel_quantize_as("quantize", x, format);
}

keel_tensor *keel_dequantize(keel_tensor *blocks, keel_quantization format) {
    const char *call = "dequantize";
    const keel_block_format *traits = check_format(call, blocks, format);
    if (!traits)
        return NULL;
    keel_context *context = blocks->context;
    if (blocks->view.dtype != KEEL_U8)
        return KEEL_FAIL(context, KEEL_ERROR_DTYPE, "%s: the blocks must be u8, not %s", call,
                         keel_dtype_name(blocks->view.dtype));
    if (!check_whole_blocks(call, blocks, traits, traits->bytes))
        return NULL;
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *values = new_rows(call, blocks, KEEL_F32, traits->bytes, traits->values);
    host_job job = {.format = traits,
                    .blocks = (uint8_t *)keel_data(on_host(blocks, KEEL_U8)),
                    .count = keel_numel(blocks) / traits->bytes,
                    .values = (char *)keel_data(values)};
    if (keel_usable(context))
        run_on_host(context, shares_for(context, keel_numel(values), job.count, 1), unpack_part,
                    &job);
    return keel_scope_escape(scope, keel_to_device(values, keel_tensor_device(blocks)));
}

/* A group has the same bytes in both layouts, so each is rearranged from a copy of it. */
static void rearrange_part(void *argument, keel_range share, int thread) {
    const host_job *job = argument;
    uint8_t *copy = job->scratch + job->row_bytes * KEEL_GROUP_ROWS * thread;
    for (int64_t row = share.begin; row < share.end; row++) {
        keel_group_row woven = keel_find_block_row(job->blocks, job->count, job->row_bytes, row),
                       plain = {.group = job->blocks + row * job->row_bytes, .height = 1};
        if (woven.row == 0)
            memcpy(copy, woven.group, (size_t)(woven.height * job->row_bytes));
        if (job->interleaves)
            plain.group = copy + woven.row * job->row_bytes;
        else
            woven.group = copy;
        keel_copy_block_row(job->format, job->interleaves ? woven : plain,
                            job->interleaves ? plain : woven, job->row_bytes / job->format->bytes);
    }
}

/* Of a tensor that nothing else leads to. */
static keel_tensor *rearranged(keel_tensor *blocks, const keel_block_format *format,
                               bool interleaves) {
    keel_context *context = keel_tensor_context(blocks);
    if (!keel_usable(context))
        return NULL;
    int64_t rows = keel_size(blocks, 0), row_bytes = 1;
    for (int axis = 1; axis < keel_rank(blocks); axis++)
        row_bytes *= keel_size(blocks, axis);
    keel_shares shares = shares_for(context, rows * row_bytes, rows, KEEL_GROUP_ROWS);
    host_job job = {.format = format,
                    .blocks = (uint8_t *)keel_data(blocks),
                    .count = rows,
                    .row_bytes = row_bytes,
                    .scratch = keel_allocate(
                        &context->memory, (size_t)(row_bytes * KEEL_GROUP_ROWS * shares.threads)),
                    .interleaves = interleaves};
    if (keel_usable(context))
        run_on_host(context, shares, rearrange_part, &job);
    keel_free(&context->memory, job.scratch);
    blocks->view =
        keel_view_row_major(blocks->view.storage, KEEL_U8,
                            &(keel_shape){3, {rows, row_bytes / format->bytes, format->bytes}});
    return keel_usable(context) ? blocks : NULL;
}

static keel_tensor *copy_on_host(keel_tensor *blocks) {
    keel_context *context = keel_tensor_context(blocks);
    if (!keel_usable(context))
        return NULL;
    keel_tensor *copy = keel_tensor_new(context, context->cpu, KEEL_U8, &blocks->view.shape);
    keel_tensor_read(keel_contiguous(blocks), (void *)keel_data(copy));
    return copy;
}

keel_tensor *keel_interleave_blocks(keel_tensor *plain, const keel_block_format *format) {
    bool is_free = plain && keel_device_of(plain) == plain->context->cpu &&
                   plain->view.offset == 0 && keel_stands_alone(plain);
    return rearranged(is_free ? plain : copy_on_host(plain), format, true);
}

keel_tensor *keel_plain_blocks(keel_quantized weight) {
    return rearranged(copy_on_host(weight.blocks), weight.format, false);
}
