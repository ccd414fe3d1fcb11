/* Element-wise arithmetic on i64. Overflow wraps, as in NumPy. */
#include "base/integer.h"
#include "devices/cpu/kernels.h"

static int64_t power(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    uint64_t result = 1, factor = (uint64_t)base;
    for (uint64_t bits = (uint64_t)exponent; bits > 0; bits >>= 1, factor *= factor)
        if (bits & 1)
            result *= factor;
    return (int64_t)result;
}

/* A divisor of -1 is set apart because INT64_MIN / -1 traps. */
static int64_t floor_divide(int64_t a, int64_t b) {
    if (b == 0 || b == -1)
        return (int64_t)((uint64_t)a * (uint64_t)b);
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static int64_t floor_remainder(int64_t a, int64_t b) {
    return b == 0 ? 0 : (int64_t)((uint64_t)a - (uint64_t)floor_divide(a, b) * (uint64_t)b);
}

#define OPERAND(index) (((const int64_t *)operands[index].data)[i * operands[index].step])
#define A OPERAND(0)
#define B OPERAND(1)
#define C OPERAND(2)

/* clang-format off */
#define FORMULAS(X) \
    X(NEG, 0 - (uint64_t)A) \
    X(ABS, A < 0 ? 0 - (uint64_t)A : (uint64_t)A) \
    X(SIGN, (A > 0) - (A < 0)) \
    X(SQUARE, ((uint64_t)A * (uint64_t)A)) \
    X(FLOOR, A) \
    X(CEIL, A) \
    X(ROUND, A) \
    X(TRUNC, A) \
    X(ISNAN, 0) \
    X(ISFINITE, 1) \
    X(RELU, keel_larger(A, 0)) \
    X(ADD, (uint64_t)A + (uint64_t)B) \
    X(SUB, (uint64_t)A - (uint64_t)B) \
    X(MUL, ((uint64_t)A * (uint64_t)B)) \
    X(POW, power(A, B)) \
    X(FLOOR_DIVIDE, floor_divide(A, B)) \
    X(REMAINDER, floor_remainder(A, B)) \
    X(MAXIMUM, keel_larger(A, B)) \
    X(MINIMUM, keel_smaller(A, B)) \
    X(EQ, A == B) \
    X(NE, A != B) \
    X(LT, A < B) \
    X(LE, A <= B) \
    X(GT, A > B) \
    X(GE, A >= B) \
    X(AND, A != 0 && B != 0) \
    X(OR, A != 0 || B != 0) \
    X(CLAMP, keel_smaller(keel_larger(A, B), C)) \
    X(WHERE, A != 0 ? B : C)
/* clang-format on */

#define DEFINE_LOOP(code, expression)                                                              \
    static void integer_##code(void *result, const keel_stream *restrict operands,                 \
                               int64_t count) {                                                    \
        for (int64_t i = 0; i < count; i++)                                                        \
            ((int64_t *)result)[i] = (int64_t)(expression);                                        \
    }

FORMULAS(DEFINE_LOOP)

#define LIST_LOOP(code, expression) [KEEL_CODE_##code] = integer_##code,

const keel_arithmetic keel_integer_arithmetic[KEEL_OPCODE_COUNT] = {FORMULAS(LIST_LOOP)};
