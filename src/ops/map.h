/* What every element-wise op is made from. */
#ifndef KEEL_OPS_MAP_H
#define KEEL_OPS_MAP_H

#include "graph/tape.h"

#include <keel/keel.h>

/* How the dtype of a result follows from the promoted dtype of the operands. */
typedef enum keel_result_rule {
    KEEL_GIVES_SAME,
    KEEL_GIVES_NUMBER, /* the same, and bool is refused */
    KEEL_GIVES_FLOAT,  /* integers and bools become f32 */
    KEEL_GIVES_BOOL
} keel_result_rule;

/* Its one attribute is the dtype that it computes in. */
typedef struct keel_map_op {
    keel_op op;
    keel_result_rule rule;
} keel_map_op;

void keel_lower_map(const keel_call *call, keel_launch *launch);

#define KEEL_MAP_OP(text, code, result_rule, precision_class, gradient_function)                   \
    {                                                                                              \
        .op = {.name = (text),                                                                     \
               .precision = (precision_class),                                                     \
               .kernel = KEEL_KERNEL_MAP,                                                          \
               .lower = keel_lower_map,                                                            \
               .opcode = KEEL_CODE_##code,                                                         \
               .gradient = (gradient_function)},                                                   \
        .rule = (result_rule)                                                                      \
    }

/* Applies the op to as many tensors as its opcode takes. */
keel_tensor *keel_map(const keel_map_op *op, keel_tensor *a, keel_tensor *b, keel_tensor *c);

/* The same for two tensors, with the result rounded to `dtype` whatever they promote to. */
keel_tensor *keel_map_as(const keel_map_op *op, keel_dtype dtype, keel_tensor *a, keel_tensor *b);

/* Defines keel_NAME, with its descriptor. */
#define KEEL_UNARY_OP(name, code, rule, precision, gradient)                                       \
    keel_tensor *keel_##name(keel_tensor *x) {                                                     \
        static const keel_map_op op = KEEL_MAP_OP(#name, code, rule, precision, gradient);         \
        return keel_map(&op, x, NULL, NULL);                                                       \
    }

#define KEEL_BINARY_OP(name, code, rule, precision, gradient)                                      \
    keel_tensor *keel_##name(keel_tensor *a, keel_tensor *b) {                                     \
        static const keel_map_op op = KEEL_MAP_OP(#name, code, rule, precision, gradient);         \
        return keel_map(&op, a, b, NULL);                                                          \
    }

/* keel_scalar and keel_integer with no storage, for element-wise ops and keel_copy alone. */
keel_tensor *keel_literal(keel_context *context, double value);
keel_tensor *keel_integer_literal(keel_context *context, int64_t value);

/* A literal that does not promote the dtype, or `like`. For integers it is rounded toward zero, and
 * clamped to the dtype's range, so that a fill of -inf is the least value. */
keel_tensor *keel_literal_of(keel_context *context, keel_dtype dtype, double value);
keel_tensor *keel_literal_for(const keel_tensor *like, double value);

/* Whether it is a real literal whose value i64 holds. */
bool keel_is_whole_literal(const keel_tensor *x);

/* Some positions along one axis. */
typedef struct keel_slicing {
    int axis;
    int64_t start, length, step;
} keel_slicing;

/* Lowers an op that converts its one input, which may be a literal, to its output. */
void keel_lower_copy(const keel_call *call, keel_launch *launch);

/* Write `source`, which must broadcast to it, to `target` or a slice of it. Nothing is recorded. */
bool keel_copy(keel_tensor *target, keel_tensor *source);
bool keel_copy_to_slice(keel_tensor *target, const keel_slicing *slice, keel_tensor *source);

/* keel_clone in any dtype. */
keel_tensor *keel_copy_as(keel_tensor *x, keel_dtype dtype);

/* A new tensor on the device of `like`, filled with `value`. */
keel_tensor *keel_filled(const keel_tensor *like, keel_dtype dtype, const keel_shape *shape,
                         double value);

/* `x` in the dtype that the op's precision class gives it. */
keel_tensor *keel_cast_for(const keel_op *op, keel_tensor *x);

/* The gradient function of an op that only moves or converts its inputs. */
keel_tensor *keel_pass_gradient(const keel_node *node, int input, keel_tensor *gradient);

/* i64 `count` numbers from `first`, on the device of `like`. */
keel_tensor *keel_arange_like(const keel_tensor *like, int64_t first, int64_t count);

#endif
