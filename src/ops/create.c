/* Constants and sequences. */
#include "ops/map.h"

static const keel_op full_op = {.name = "full", .lower = keel_lower_copy};

keel_tensor *keel_filled(const keel_tensor *like, keel_dtype dtype, const keel_shape *shape,
                         double value) {
    if (!like)
        return NULL;
    keel_tensor *literal = keel_literal_of(like->context, dtype, value);
    return KEEL_APPLY(like->context, &full_op, KEEL_INPUTS(literal), KEEL_RESULT(dtype, shape),
                      .device = keel_device_of(like));
}

static keel_tensor *fill_new(const char *op, keel_context *context, keel_tensor *literal,
                             keel_dtype dtype, int rank, const int64_t *sizes) {
    keel_shape shape;
    if (!keel_check_layout(context, op, dtype, rank, sizes, &shape))
        return NULL;
    return KEEL_APPLY(context, &full_op, .name = op, KEEL_INPUTS(literal),
                      KEEL_RESULT(dtype, &shape));
}

keel_tensor *keel_zeros(keel_context *context, keel_dtype dtype, int rank, const int64_t *shape) {
    return fill_new("zeros", context, keel_literal(context, 0), dtype, rank, shape);
}

keel_tensor *keel_ones(keel_context *context, keel_dtype dtype, int rank, const int64_t *shape) {
    return fill_new("ones", context, keel_literal(context, 1), dtype, rank, shape);
}

keel_tensor *keel_full(keel_context *context, double value, keel_dtype dtype, int rank,
                       const int64_t *shape) {
    keel_tensor *literal = keel_is_dtype(dtype) ? keel_literal_of(context, dtype, value) : NULL;
    return fill_new("full", context, literal, dtype, rank, shape);
}

keel_tensor *keel_full_like(keel_tensor *like, double value) {
    return like ? keel_filled(like, like->view.dtype, &like->view.shape, value) : NULL;
}

keel_tensor *keel_zeros_like(keel_tensor *like) {
    return keel_full_like(like, 0);
}

keel_tensor *keel_ones_like(keel_tensor *like) {
    return keel_full_like(like, 1);
}

/* A user may hand a C number to any op, so theirs have storage as well. */
static keel_tensor *with_storage(keel_context *context, keel_tensor *literal) {
    keel_tensor *result =
        fill_new("scalar", context, literal, keel_tensor_dtype(literal), KEEL_SCALAR_SHAPE);
    if (result) {
        result->is_literal = true;
        result->literal = literal->literal;
        result->view.storage->read_only = true;
    }
    return result;
}

keel_tensor *keel_scalar(keel_context *context, double value) {
    return with_storage(context, keel_literal(context, value));
}

keel_tensor *keel_integer(keel_context *context, int64_t value) {
    return with_storage(context, keel_integer_literal(context, value));
}

static keel_tensor *sequence(const char *name, keel_context *context, int64_t first, int64_t step,
                             int64_t count) {
    static const keel_op op = {.name = "arange", .kernel = KEEL_KERNEL_SEQUENCE};
    keel_shape shape;
    if (!keel_check_layout(context, name, KEEL_I64, 1, &count, &shape))
        return NULL;
    keel_sequence_settings settings = {.first = first, .step = step};
    return KEEL_APPLY(context, &op, .name = name, KEEL_ATTRIBUTES(settings),
                      KEEL_RESULT(KEEL_I64, &shape));
}

keel_tensor *keel_arange(keel_context *context, int64_t start, int64_t stop, int64_t step,
                         keel_dtype dtype) {
    if (step == 0)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "arange: the step is 0");
    /* Unsigned, because the distance can pass INT64_MAX. */
    uint64_t count = 0;
    if (step > 0 && stop > start)
        count = ((uint64_t)stop - (uint64_t)start - 1) / (uint64_t)step + 1;
    else if (step < 0 && stop < start)
        count = ((uint64_t)start - (uint64_t)stop - 1) / (0 - (uint64_t)step) + 1;
    return keel_cast(
        sequence("arange", context, start, step, count > INT64_MAX ? INT64_MAX : (int64_t)count),
        dtype);
}

keel_tensor *keel_linspace(keel_context *context, double first, double last, int64_t count,
                           keel_dtype dtype) {
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *position = keel_cast(sequence("linspace", context, 0, 1, count), KEEL_F64);
    double intervals = count > 1 ? (double)(count - 1) : 1, step = (last - first) / intervals;
    /* Each half counts from its own end, so that both ends are exact. */
    keel_tensor *rising = keel_add_scalar(keel_mul_scalar(position, step), first);
    keel_tensor *falling =
        keel_add_scalar(keel_mul_scalar(keel_add_scalar(position, -intervals), step), last);
    keel_tensor *values =
        keel_where(keel_lt(position, keel_literal(context, intervals / 2)), rising, falling);
    return keel_scope_escape(scope, keel_cast(values, dtype));
}

keel_tensor *keel_eye(keel_context *context, int64_t size, keel_dtype dtype) {
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *position = sequence("eye", context, 0, 1, size);
    return keel_scope_escape(scope,
                             keel_cast(keel_eq(keel_unsqueeze(position, 1), position), dtype));
}

keel_tensor *keel_arange_like(const keel_tensor *like, int64_t first, int64_t count) {
    if (!like)
        return NULL;
    keel_device *device = keel_work_on(like->context, keel_device_of(like));
    keel_tensor *numbers = sequence("arange", like->context, first, 1, count);
    like->context->device = device;
    return numbers;
}
