#include "nn/statistics.h"

#include "nn/layers.h"

#include <keel/keel.h>

#include <math.h>

void keel_statistics_clear(const keel_statistics *statistics) {
    for (int64_t i = 0; i < statistics->entries.count; i++) {
        const keel_moments *entry = &statistics->entries.items[i];
        keel_scope scope = keel_scope_begin(entry->rows->context);
        keel_tensor *zero = keel_integer(entry->rows->context, 0);
        keel_assign(entry->rows, zero);
        keel_assign(entry->mean, zero);
        keel_assign(entry->deviation, zero);
        keel_scope_end(scope);
    }
}

void keel_begin_part(keel_context *context, keel_statistics *statistics) {
    for (int64_t i = 0; i < statistics->entries.count; i++)
        statistics->entries.items[i].is_met = false;
    context->part_statistics = statistics;
}

static keel_moments *add_moments(keel_statistics *statistics, keel_module *norm,
                                 const keel_tensor *like) {
    keel_context *context = like->context;
    const keel_view *view = &like->view;
    struct keel_graph *tracing = keel_pause_tracing(context);
    keel_device *device = keel_work_on(context, keel_device_of(like));
    keel_moments entry = {
        .norm = norm,
        .rows = keel_zeros(context, view->dtype, KEEL_SCALAR_SHAPE),
        .mean = keel_zeros(context, view->dtype, view->shape.rank, view->shape.sizes),
        .deviation = keel_zeros(context, view->dtype, view->shape.rank, view->shape.sizes)};
    context->device = device;
    context->tracing = tracing;
    if (!keel_usable(context) || !KEEL_PUSH(&context->memory, &statistics->entries, entry))
        return NULL;
    keel_object_hold(norm);
    keel_hold(entry.rows);
    keel_hold(entry.mean);
    keel_hold(entry.deviation);
    return &statistics->entries.items[statistics->entries.count - 1];
}

static keel_moments *find_moments(keel_statistics *statistics, keel_module *norm,
                                  const keel_tensor *like) {
    for (int64_t i = 0; i < statistics->entries.count; i++) {
        keel_moments *entry = &statistics->entries.items[i];
        if (entry->norm == norm && !entry->is_met && entry->mean->view.dtype == like->view.dtype &&
            keel_device_of(entry->mean) == keel_device_of(like))
            return entry;
    }
    return add_moments(statistics, norm, like);
}

/* With w the part's share of the rows so far and d its mean's distance from theirs, the variance
 * of both is (1 - w) theirs + w its own + w (1 - w) d^2. Its root cannot overflow. */
void keel_pool_statistics(keel_module *norm, keel_tensor *mean, keel_tensor *deviation,
                          double rows) {
    keel_moments *entry = mean ? find_moments(mean->context->part_statistics, norm, mean) : NULL;
    if (!entry)
        return;
    entry->is_met = true;
    keel_tensor *total = keel_add_scalar(entry->rows, rows), *kept = keel_div(entry->rows, total),
                *share = keel_mul_scalar(keel_reciprocal(total), rows);
    keel_tensor *distance = keel_sub(mean, entry->mean), *shift = keel_mul(share, distance);
    keel_tensor *roots[] = {keel_mul(keel_sqrt(kept), entry->deviation),
                            keel_mul(keel_sqrt(share), deviation),
                            keel_mul(keel_sqrt(keel_mul(kept, share)), distance)};
    keel_assign(entry->deviation,
                keel_l2_norm(keel_stack(KEEL_COUNT(roots), roots, 0), KEEL_AXES(0), false));
    keel_assign(entry->mean, keel_add(entry->mean, shift));
    keel_assign(entry->rows, total);
}

static void follow(const keel_moments *entry) {
    keel_context *context = entry->rows->context;
    keel_scope scope = keel_scope_begin(context);
    const char *outer = keel_enter_module(entry->norm);
    keel_tensor *has_rows = keel_gt(entry->rows, keel_scalar(context, 1)),
                *correction = keel_div(entry->rows, keel_add_scalar(entry->rows, -1)),
                *nothing = keel_scalar(context, NAN);
    keel_tensor *deviation =
        keel_where(has_rows, keel_mul(entry->deviation, keel_sqrt(correction)), nothing);
    keel_follow_statistics(entry->norm, keel_where(has_rows, entry->mean, nothing),
                           keel_square(deviation), deviation, keel_cast(has_rows, KEEL_I64));
    keel_leave_module(entry->norm, outer);
    keel_scope_end(scope);
}

/* An entry from before its norm moved to another device has no more rows. */
void keel_end_part(keel_context *context, bool is_last) {
    const keel_statistics *statistics = context->part_statistics;
    context->part_statistics = NULL;
    for (int64_t i = 0; is_last && i < statistics->entries.count; i++) {
        const keel_moments *entry = &statistics->entries.items[i];
        if (keel_device_of(entry->mean) == keel_device_of(keel_own_tensor(entry->norm, 0)))
            follow(entry);
    }
}

void keel_statistics_free(keel_context *context, keel_statistics *statistics) {
    for (int64_t i = 0; i < statistics->entries.count; i++) {
        const keel_moments *entry = &statistics->entries.items[i];
        keel_release(entry->rows);
        keel_release(entry->mean);
        keel_release(entry->deviation);
        keel_object_release(entry->norm);
    }
    keel_free(&context->memory, statistics->entries.items);
}
