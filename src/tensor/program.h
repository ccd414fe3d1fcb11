/* Element-wise programs: straight-line code that a device runs once for each position of a shape.
 *
 * Instruction i makes value i from earlier values. Arithmetic happens in f32, f64 or i64 alone, on
 * operands of that same dtype, and a comparison gives 0 or 1 in it. Only CAST and STORE round to
 * anything narrower. An eager op is a program with one arithmetic instruction. */
#ifndef KEEL_TENSOR_PROGRAM_H
#define KEEL_TENSOR_PROGRAM_H

#include "tensor/dtype.h"

enum {
    KEEL_MAX_INSTRUCTIONS = 64,
    KEEL_MAX_OPERANDS = 20
};

/* X(CODE, name, arity): the arithmetic that every device implements on floats. A "slope" is the
 * derivative of the function before it. The last five mean:
 *
 *     gate(a, b)      a <= 0 ? 0 : b
 *     leak(a, b, c)   a > 0 ? b : b * c
 *     where(a, b, c)  a != 0 ? b : c
 *     multiply_add(a, b, c)   a * b + c, with both rounded
 *     follow_square(a, b, c)  (1 - c) a + c b^2. Where that overflows it is minus its root, and a
 *                     negative a is read in the same way.
 */
/* clang-format off */
#define KEEL_ARITHMETIC(X) \
    X(NEG, neg, 1) X(ABS, abs, 1) X(SIGN, sign, 1) X(SQUARE, square, 1) X(SQRT, sqrt, 1) \
    X(RSQRT, rsqrt, 1) X(RECIPROCAL, reciprocal, 1) X(EXP, exp, 1) X(EXPM1, expm1, 1) \
    X(LOG, log, 1) X(LOG1P, log1p, 1) X(SIN, sin, 1) X(COS, cos, 1) X(ERF, erf, 1) \
    X(FLOOR, floor, 1) X(CEIL, ceil, 1) X(ROUND, round, 1) X(TRUNC, trunc, 1) X(ISNAN, isnan, 1) \
    X(ISFINITE, isfinite, 1) X(RELU, relu, 1) X(TANH, tanh, 1) X(SIGMOID, sigmoid, 1) \
    X(SOFTPLUS, softplus, 1) X(SILU, silu, 1) X(SILU_SLOPE, silu_slope, 1) X(GELU, gelu, 1) \
    X(GELU_SLOPE, gelu_slope, 1) X(GELU_TANH, gelu_tanh, 1) \
    X(GELU_TANH_SLOPE, gelu_tanh_slope, 1) X(ADD, add, 2) X(SUB, sub, 2) X(MUL, mul, 2) \
    X(DIV, div, 2) X(POW, pow, 2) X(FLOOR_DIVIDE, floor_divide, 2) X(REMAINDER, remainder, 2) \
    X(MAXIMUM, maximum, 2) X(MINIMUM, minimum, 2) X(EQ, eq, 2) X(NE, ne, 2) X(LT, lt, 2) \
    X(LE, le, 2) X(GT, gt, 2) X(GE, ge, 2) X(AND, both, 2) X(OR, either, 2) X(CLAMP, clamp, 3) \
    X(GATE, gate, 2) X(LEAK, leak, 3) X(WHERE, where, 3) \
    X(MULTIPLY_ADD, multiply_add, 3) X(FOLLOW_SQUARE, follow_square, 3)
/* clang-format on */

#define KEEL_LIST_OPCODE(code, name, arity) KEEL_CODE_##code,

typedef enum keel_opcode {
    KEEL_CODE_LOAD,     /* the launch's input `operand`, converted to the dtype */
    KEEL_CODE_CONSTANT, /* `constant` */
    KEEL_CODE_PRODUCT,  /* the result of the matmul that the program follows */
    KEEL_CODE_CAST,     /* a value converted to the dtype, which may be any */
    KEEL_CODE_STORE,    /* writes a value to the launch's output `operand`, converting it */
    KEEL_ARITHMETIC(KEEL_LIST_OPCODE) KEEL_OPCODE_COUNT
} keel_opcode;

typedef union keel_constant {
    double real;     /* for f32 and f64 */
    int64_t integer; /* for i64 */
} keel_constant;

typedef struct keel_instruction {
    keel_opcode opcode;
    keel_dtype dtype;
    int operand;
    uint8_t arguments[3];
    keel_constant constant;
} keel_instruction;

typedef struct keel_program {
    int length;
    keel_instruction *instructions;
    int result; /* the value that a reduction folds */
} keel_program;

#define KEEL_LIST_ARITY(code, name, arity) arity,

/* How many of an instruction's arguments count. */
static inline int keel_opcode_arity(keel_opcode opcode) {
    static const int8_t arities[KEEL_OPCODE_COUNT] = {0, 0, 0,
                                                      1, 1, KEEL_ARITHMETIC(KEEL_LIST_ARITY)};
    return arities[opcode];
}

/* Appends an instruction, for which there must be room, and returns the number of its value. */
static inline uint8_t keel_emit(keel_program *program, keel_instruction instruction) {
    program->instructions[program->length] = instruction;
    return (uint8_t)program->length++;
}

#endif
