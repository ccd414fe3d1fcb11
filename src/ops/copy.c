/* Casts, copies, and assignment. */
#include "ops/map.h"

#include <keel/device.h>

#include <string.h>

static void lower_to_slice(const keel_call *call, keel_launch *launch) {
    const keel_slicing *slice = call->attributes;
    keel_view_narrow(launch->outputs, slice->axis, slice->start, slice->length, slice->step);
    keel_lower_copy(call, launch);
}

bool keel_copy(keel_tensor *target, keel_tensor *source) {
    static const keel_op op = {.name = "assign", .lower = keel_lower_copy};
    return KEEL_APPLY(keel_tensor_context(source), &op, KEEL_INPUTS(source), KEEL_IN_PLACE(target));
}

bool keel_copy_to_slice(keel_tensor *target, const keel_slicing *slice, keel_tensor *source) {
    static const keel_op op = {.name = "assign", .lower = lower_to_slice};
    return KEEL_APPLY(keel_tensor_context(source), &op, KEEL_INPUTS(source),
                      KEEL_ATTRIBUTES(*slice), KEEL_IN_PLACE(target));
}

static keel_tensor *convert(const char *name, keel_tensor *x, keel_dtype dtype) {
    static const keel_op op = {
        .name = "cast", .lower = keel_lower_copy, .gradient = keel_pass_gradient};
    keel_context *context = keel_check_tensors(name, 1, &x);
    if (!context || !keel_check_dtype(context, name, dtype))
        return NULL;
    return KEEL_APPLY(context, &op, .name = name, KEEL_INPUTS(x),
                      KEEL_RESULT(dtype, &x->view.shape));
}

keel_tensor *keel_copy_as(keel_tensor *x, keel_dtype dtype) {
    return convert("clone", x, dtype);
}

keel_tensor *keel_cast(keel_tensor *x, keel_dtype dtype) {
    return x && x->view.dtype == dtype ? keel_own(x) : convert("cast", x, dtype);
}

keel_dtype keel_find_dtype(keel_context *context, const char *name) {
    for (keel_dtype dtype = KEEL_F32; name && keel_usable(context) && keel_is_dtype(dtype); dtype++)
        if (strcmp(name, keel_dtype_name(dtype)) == 0)
            return dtype;
    keel_raise(context, KEEL_ERROR_DTYPE,
               "find_dtype: \"%.100s\" is none of f32, bf16, f16, f64, i64, i32, u8 and bool",
               name ? name : "");
    return KEEL_F32;
}

keel_tensor *keel_clone(keel_tensor *x) {
    return keel_copy_as(x, keel_tensor_dtype(x));
}

keel_tensor *keel_contiguous(keel_tensor *x) {
    return keel_is_contiguous(x) ? keel_own(x) : keel_clone(x);
}

static bool check_target(const keel_tensor *target, const keel_tensor *value) {
    keel_context *context = target->context;
    keel_view source = value->view;
    if (target->view.storage->read_only)
        return KEEL_REFUSE(context, KEEL_ERROR_STATE,
                           "assign: a keel_scalar is a constant; use keel_full");
    if (target->node && target->view.storage->recorded)
        return KEEL_REFUSE(context, KEEL_ERROR_STATE,
                           "assign: the target %s is a result that a gradient flows through, not a "
                           "leaf or a view of one",
                           KEEL_SHOW(&target->view.shape));
    if (keel_view_overlaps_itself(&target->view))
        return KEEL_REFUSE(context, KEEL_ERROR_STATE,
                           "assign: the target %s is a broadcast, so its positions share memory",
                           KEEL_SHOW(&target->view.shape));
    return keel_view_expand(&source, &target->view.shape) ||
           KEEL_REFUSE(context, KEEL_ERROR_SHAPE, "assign: %s does not broadcast to %s",
                       KEEL_SHOW(&value->view.shape), KEEL_SHOW(&target->view.shape));
}

static bool may_overlap(const keel_view *target, const keel_view *source) {
    return source->storage && !keel_view_equal(target, source) &&
           keel_storages_overlap(target->storage, source->storage);
}

void keel_assign(keel_tensor *target, keel_tensor *value) {
    if (!target || !value) {
        keel_check_tensors("assign", KEEL_TENSORS(target, value));
        return;
    }
    if (!value->is_literal && target->context == value->context &&
        keel_device_of(target) != keel_device_of(value) && !target->context->tracing) {
        keel_scope scope = keel_scope_begin(target->context);
        keel_assign(target, keel_to_device(keel_detach(value), keel_tensor_device(target)));
        keel_scope_end(scope);
        return;
    }
    keel_context *context = keel_check_tensors("assign", KEEL_TENSORS(target, value));
    if (!context || !check_target(target, value))
        return;
    if (!may_overlap(&target->view, &value->view)) {
        keel_copy(target, value);
        return;
    }
    keel_scope scope = keel_scope_begin(context);
    keel_copy(target, keel_clone(keel_detach(value)));
    keel_scope_end(scope);
}
