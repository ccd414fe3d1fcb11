/* Tensors between the ranks, through host memory. */
#include "ops/map.h"

/* A copy of its own, which is row-major and on the CPU. */
static keel_tensor *on_host(const char *op, keel_tensor *x, keel_dtype dtype) {
    if (!keel_check_not_tracing(x->context, op, "Call it between steps."))
        return NULL;
    return keel_clone(keel_to_device(keel_cast(keel_detach(x), dtype), "cpu"));
}

/* Whether there are other ranks, and bytes to send them, and all can go on. It comes after all that
 * can fail. */
static bool begin(const char *op, const keel_tensor *x, int64_t setting) {
    uint64_t detail = keel_mix_bits((uint64_t)setting * KEEL_DTYPE_COUNT + x->view.dtype);
    for (int axis = 0; axis < x->view.shape.rank; axis++)
        detail = keel_mix_bits(detail + (uint64_t)x->view.shape.sizes[axis] + 1);
    return !x->context->tracing && keel_agree(x->context, op, detail, NULL, 0) &&
           keel_rank_count(x->context) > 1 && keel_numel(x) > 0;
}

static size_t bytes_of(const keel_tensor *x) {
    return (size_t)(keel_numel(x) * keel_element_bytes(x->view.dtype));
}

keel_tensor *keel_all_reduce(keel_tensor *x, keel_combination how) {
    const char *op = "all_reduce";
    if (!x)
        return NULL;
    keel_context *context = x->context;
    if ((unsigned)how > KEEL_COMBINE_MIN)
        keel_raise(context, KEEL_ERROR_ARGUMENT, "%s: %d is no keel_combination", op, (int)how);
    keel_scope scope = keel_scope_begin(context);
    keel_dtype dtype = keel_is_float(x->view.dtype) ? keel_compute_dtype(x->view.dtype) : KEEL_I64;
    keel_tensor *copy = on_host(op, x, dtype);
    void *values = (void *)keel_data(copy);
    if (begin(op, x, how) && keel_link_reduce(context, values, keel_numel(x), dtype, how))
        keel_link_advance(context, NULL);
    return keel_scope_escape(scope, keel_to_device(copy, keel_tensor_device(x)));
}

keel_tensor *keel_broadcast(keel_tensor *x, int64_t root) {
    const char *op = "broadcast";
    if (!x)
        return NULL;
    keel_context *context = x->context;
    if (root < 0 || root >= keel_rank_count(context))
        keel_raise(context, KEEL_ERROR_ARGUMENT,
                   "%s: the root %" PRId64 " is out of range for %" PRId64 " ranks", op, root,
                   keel_rank_count(context));
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *copy = on_host(op, x, x->view.dtype);
    void *values = (void *)keel_data(copy);
    if (begin(op, x, root))
        keel_link_broadcast(context, values, bytes_of(x), root);
    return keel_scope_escape(scope, keel_to_device(copy, keel_tensor_device(x)));
}

keel_tensor *keel_all_gather(keel_tensor *x) {
    const char *op = "all_gather";
    if (!x)
        return NULL;
    keel_context *context = x->context;
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *own = keel_unsqueeze(on_host(op, x, x->view.dtype), 0), *all = own;
    if (own && keel_rank_count(context) > 1) {
        keel_shape shape = own->view.shape;
        shape.sizes[0] = keel_rank_count(context);
        all = keel_tensor_new(context, context->cpu, x->view.dtype, &shape);
    }
    const void *source = keel_data(own);
    void *destination = (void *)keel_data(all);
    if (begin(op, x, 0))
        keel_link_gather(context, source, destination, bytes_of(x));
    return keel_scope_escape(scope, keel_to_device(all, keel_tensor_device(x)));
}
