#include "ops/map.h"

#include <float.h>
#include <math.h>

static keel_tensor *new_literal(keel_context *context, keel_dtype dtype, keel_constant value) {
    keel_tensor *literal = keel_tensor_over(context, &(keel_view){.dtype = dtype});
    if (literal) {
        literal->is_literal = true;
        literal->literal = value;
    }
    return literal;
}

keel_tensor *keel_literal(keel_context *context, double value) {
    return new_literal(context, KEEL_F32, (keel_constant){.real = value});
}

keel_tensor *keel_integer_literal(keel_context *context, int64_t value) {
    return new_literal(context, KEEL_I64, (keel_constant){.integer = value});
}

keel_tensor *keel_literal_of(keel_context *context, keel_dtype dtype, double value) {
    if (keel_is_float(dtype))
        return keel_literal(context, value);
    int64_t whole;
    keel_convert(&whole, KEEL_I64, 1, &value, KEEL_F64, 1, 1);
    whole = keel_smaller(keel_larger(whole, keel_dtype_min(dtype)), keel_dtype_max(dtype));
    return keel_integer_literal(context, dtype == KEEL_BOOL ? value != 0 : whole);
}

keel_tensor *keel_literal_for(const keel_tensor *like, double value) {
    return like ? keel_literal_of(like->context, like->view.dtype, value) : NULL;
}

/* PyTorch's rule. Tensors with axes outrank those of shape [], which outrank C numbers; a lower
 * rank decides only if it is of a higher kind, as a float is beside integers. */
static keel_dtype promote_operands(int count, keel_tensor *const *operands) {
    bool present[3] = {false};
    keel_dtype by_standing[3];
    for (int i = 0; i < count; i++) {
        int standing = operands[i]->is_literal ? 2 : keel_rank(operands[i]) == 0;
        keel_dtype dtype = operands[i]->view.dtype;
        by_standing[standing] =
            present[standing] ? keel_promote(by_standing[standing], dtype) : dtype;
        present[standing] = true;
    }
    keel_dtype result = KEEL_BOOL;
    for (int standing = 0; standing < 3; standing++)
        if (present[standing] && keel_dtype_kind(by_standing[standing]) > keel_dtype_kind(result))
            result = by_standing[standing];
    return result;
}

static bool is_real_literal(const keel_tensor *x) {
    return x->is_literal && keel_is_float(x->view.dtype);
}

bool keel_is_whole_literal(const keel_tensor *x) {
    return is_real_literal(x) && x->literal.real == floor(x->literal.real) &&
           x->literal.real >= -0x1p63 && x->literal.real < 0x1p63;
}

/* Whether f32 would round some value of the tensor. */
static bool is_wide_integer(const keel_tensor *x) {
    return (x->view.dtype == KEEL_I64 || x->view.dtype == KEEL_I32) &&
           (!x->is_literal || fabs(keel_literal_value(x)) >= 0x1p24);
}

/* The largest size that the op can give from a u8 or a bool and that number. */
static double reach_of(keel_opcode opcode, keel_dtype narrow, double number) {
    double most = (double)keel_dtype_max(narrow);
    if (opcode == KEEL_CODE_ADD || opcode == KEEL_CODE_SUB)
        return most + fabs(number);
    return opcode == KEEL_CODE_MUL   ? most * fabs(number)
           : opcode == KEEL_CODE_POW ? pow(most, number)
                                     : 0;
}

/* C writes 2 and 2.0 alike, so a whole number beside integers counts as an integer. Pixels and
 * masks still become f32 wherever that is exact, since in their own dtypes they would wrap. */
static bool stays_whole(keel_opcode opcode, int count, keel_tensor *const *operands) {
    const keel_tensor *integers = NULL;
    double number = 0;
    for (int i = opcode == KEEL_CODE_WHERE; i < count; i++) {
        if (!keel_is_float(operands[i]->view.dtype)) {
            integers = operands[i];
            continue;
        }
        if (!keel_is_whole_literal(operands[i]))
            return false;
        number = operands[i]->literal.real;
        if (opcode == KEEL_CODE_POW && (i == 0 || number < 0))
            return false;
    }
    if (!integers || integers->view.dtype == KEEL_I64 || integers->view.dtype == KEEL_I32)
        return integers != NULL;
    double reach = reach_of(opcode, integers->view.dtype, number);
    return reach > 0x1p24 && reach < 0x1p63;
}

/* What the operands promote to, or i64 if that would round or wrap a whole C number. */
static keel_dtype common_dtype(const keel_map_op *op, int count, keel_tensor *const *operands) {
    keel_dtype dtype = promote_operands(count, operands);
    if (keel_is_float(dtype))
        return op->rule != KEEL_GIVES_FLOAT && stays_whole(op->op.opcode, count, operands)
                   ? KEEL_I64
                   : dtype;
    for (int i = 0; i < count; i++)
        if (operands[i]->is_literal && (operands[i]->literal.integer < keel_dtype_min(dtype) ||
                                        operands[i]->literal.integer > keel_dtype_max(dtype)))
            return KEEL_I64;
    return dtype;
}

/* Whether f32 would spoil an operand before the op has seen it. An integer that meets a float
 * tensor takes that one's precision, except in a comparison. */
static bool needs_f64(const keel_map_op *op, int count, keel_tensor *const *operands) {
    bool has_integers = false, has_floats = false;
    for (int i = 0; i < count; i++) {
        double size = is_real_literal(operands[i]) ? fabs(operands[i]->literal.real) : 1;
        if ((isinf((float)size) && isfinite(size)) || (size < FLT_MIN && size > 0))
            return true;
        has_integers |= is_wide_integer(operands[i]);
        has_floats |= keel_is_float(operands[i]->view.dtype) && !operands[i]->is_literal;
    }
    return has_integers && (!has_floats || op->rule == KEEL_GIVES_BOOL);
}

static uint8_t emit_operand(keel_launch *launch, const keel_tensor *operand, keel_dtype dtype) {
    keel_instruction instruction = {.opcode = KEEL_CODE_CONSTANT, .dtype = dtype};
    if (!operand->is_literal) {
        instruction.opcode = KEEL_CODE_LOAD;
        instruction.operand = launch->input_count++;
        launch->inputs[instruction.operand] = operand->view;
        keel_view_expand(&launch->inputs[instruction.operand], &launch->domain);
    } else if (dtype == KEEL_I64) {
        instruction.constant.integer =
            is_real_literal(operand) ? (int64_t)operand->literal.real : operand->literal.integer;
    } else {
        instruction.constant.real = keel_literal_value(operand);
    }
    return keel_emit(&launch->program, instruction);
}

static void emit_store(keel_launch *launch, uint8_t value) {
    keel_emit(&launch->program, (keel_instruction){.opcode = KEEL_CODE_STORE,
                                                   .dtype = launch->outputs->dtype,
                                                   .arguments = {value}});
}

void keel_lower_copy(const keel_call *call, keel_launch *launch) {
    const keel_tensor *source = call->inputs[0];
    keel_dtype target = launch->outputs->dtype;
    /* Through f32 wherever that is exact, since its conversions are vectorised. */
    keel_dtype dtype =
        source->view.dtype == KEEL_U8 ? KEEL_F32 : keel_compute_dtype(source->view.dtype);
    if (source->is_literal && dtype == KEEL_F32 &&
        (target == KEEL_F64 ||
         (!keel_is_float(target) && (float)source->literal.real != source->literal.real)))
        dtype = KEEL_F64;
    launch->domain = launch->outputs->shape;
    emit_store(launch, emit_operand(launch, source, dtype));
}

void keel_lower_map(const keel_call *call, keel_launch *launch) {
    keel_instruction instruction = {.opcode = call->op->opcode,
                                    .dtype = *(const keel_dtype *)call->attributes};
    launch->domain = launch->outputs->shape;
    for (int i = 0; i < call->input_count; i++)
        instruction.arguments[i] = emit_operand(launch, call->inputs[i], instruction.dtype);
    emit_store(launch, keel_emit(&launch->program, instruction));
}

static keel_tensor *run_map(const keel_map_op *op, keel_tensor *const *operands, keel_dtype compute,
                            keel_dtype dtype) {
    keel_context *context = operands[0]->context;
    int arity = keel_opcode_arity(op->op.opcode);
    keel_shape shape = operands[0]->view.shape;
    keel_device *device = keel_device_of(operands[0]);
    for (int i = 1; i < arity; i++) {
        if (!keel_shape_broadcast(&shape, &operands[i]->view.shape))
            return KEEL_FAIL(context, KEEL_ERROR_SHAPE, "%s: shapes %s and %s do not broadcast",
                             op->op.name, KEEL_SHOW(&shape), KEEL_SHOW(&operands[i]->view.shape));
        if (!operands[i]->is_literal)
            device = keel_device_of(operands[i]);
    }
    if (compute == KEEL_F32 && !device->lacks_f64 && needs_f64(op, arity, operands))
        compute = KEEL_F64;
    return KEEL_APPLY(context, &op->op, .input_count = arity, .inputs = operands,
                      KEEL_ATTRIBUTES(compute), KEEL_RESULT(dtype, &shape), .device = device);
}

keel_tensor *keel_map(const keel_map_op *op, keel_tensor *a, keel_tensor *b, keel_tensor *c) {
    keel_tensor *operands[KEEL_MAX_ARITY] = {a, b, c};
    int arity = keel_opcode_arity(op->op.opcode);
    keel_context *context = keel_check_tensors(op->op.name, arity, operands);
    if (!context)
        return NULL;
    keel_dtype dtype = common_dtype(op, arity, operands);
    if (op->rule == KEEL_GIVES_NUMBER && dtype == KEEL_BOOL)
        return KEEL_FAIL(context, KEEL_ERROR_DTYPE, "%s: is not defined for bool", op->op.name);
    if (op->rule == KEEL_GIVES_FLOAT && !keel_is_float(dtype))
        dtype = KEEL_F32;
    return run_map(op, operands, keel_compute_dtype(dtype),
                   op->rule == KEEL_GIVES_BOOL ? KEEL_BOOL
                                               : keel_result_dtype(context, &op->op, dtype));
}

keel_tensor *keel_map_as(const keel_map_op *op, keel_dtype dtype, keel_tensor *a, keel_tensor *b) {
    keel_tensor *operands[KEEL_MAX_ARITY] = {a, b};
    if (!keel_check_tensors(op->op.name, 2, operands))
        return NULL;
    return run_map(op, operands, keel_compute_dtype(promote_operands(2, operands)), dtype);
}

keel_tensor *keel_cast_for(const keel_op *op, keel_tensor *x) {
    return x ? keel_cast(x, keel_result_dtype(x->context, op, x->view.dtype)) : NULL;
}

keel_tensor *keel_pass_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    (void)node;
    (void)input;
    return gradient;
}
