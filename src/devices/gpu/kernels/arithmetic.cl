/* The opcodes of element-wise programs, on floats of the type T and on i64. Arguments are variables. */
#ifdef __CUDACC_RTC__
/* For a divisor from 1 to 2, the quick division is off by at most two units of the last place. */
#define DIVIDE(T, a, b) (sizeof(T) == 4 ? (T)__fdividef(a, b) : (a) / (b))
#else
#define DIVIDE(T, a, b) ((a) / (b))
#endif
#define SIGMOID(T, x) DIVIDE(T, (x) < 0 ? exp(-fabs(x)) : (T)1, exp(-fabs(x)) + 1)
#define DISTRIBUTION(T, x) (erfc((x) * (T)-0.70710678118654752) / 2)
#define GELU_LINEAR 1.5957691216057307
#define GELU_CUBIC 0.071354816272600250
#define GELU_GATE(T, x) SIGMOID(T, (x) * ((x) * (x) * (T)GELU_CUBIC + (T)GELU_LINEAR))
#define SIGNS_DIFFER(rest, b) ((rest) != 0 && ((rest) < 0) != ((b) < 0))
#define LARGEST_I64 0x7FFFFFFFFFFFFFFFL
#define WHOLE(x) ((x) != (x) ? 0L : (x) >= 0x1p63f ? LARGEST_I64 : (x) <= -0x1p63f ? -LARGEST_I64 - 1 : (long)(x))

#define real_neg(T, a) -a
#define real_abs(T, a) fabs(a)
#define real_sign(T, a) (a > 0 ? (T)1 : a < 0 ? (T)-1 : a)
#define real_square(T, a) (a * a)
#define real_sqrt(T, a) sqrt(a)
#define real_rsqrt(T, a) (1 / sqrt(a))
#define real_reciprocal(T, a) (1 / a)
#define real_exp(T, a) exp(a)
#define real_expm1(T, a) expm1(a)
#define real_log(T, a) log(a)
#define real_log1p(T, a) log1p(a)
#define real_sin(T, a) sin(a)
#define real_cos(T, a) cos(a)
#define real_erf(T, a) erf(a)
#define real_floor(T, a) floor(a)
#define real_ceil(T, a) ceil(a)
#define real_round(T, a) rint(a)
#define real_trunc(T, a) trunc(a)
#define real_isnan(T, a) (a != a)
#define real_isfinite(T, a) (fabs(a) < INFINITY)
#define real_relu(T, a) (a < 0 ? 0 : a)
#define real_tanh(T, a) tanh(a)
#define real_sigmoid(T, a) SIGMOID(T, a)
#define real_softplus(T, a) (real_relu(T, a) + log1p(exp(-fabs(a))))
#define real_silu(T, a) (a * SIGMOID(T, a))
#define real_silu_slope(T, a) (SIGMOID(T, a) * (a * (1 - SIGMOID(T, a)) + 1))
#define real_gelu(T, a) (a * DISTRIBUTION(T, a))
#define real_gelu_slope(T, a) (a * exp(a * a / -2) * (T)0.39894228040143268 + DISTRIBUTION(T, a))
#define real_gelu_tanh(T, a) (a * GELU_GATE(T, a))
#define real_gelu_tanh_slope(T, a) \
    (fabs(a) > 30 ? (T)(a > 0) : GELU_GATE(T, a) * (1 + (1 - GELU_GATE(T, a)) * a * (a * a * (T)(3 * GELU_CUBIC) + (T)GELU_LINEAR)))
#define real_add(T, a, b) (a + b)
#define real_sub(T, a, b) (a - b)
#define real_mul(T, a, b) (a * b)
#define real_div(T, a, b) (a / b)
#define real_pow(T, a, b) pow(a, b)
#define real_floor_divide(T, a, b) (b == 0 ? a / b : rint((a - fmod(a, b)) / b) - (T)SIGNS_DIFFER(fmod(a, b), b))
#define real_remainder(T, a, b) (SIGNS_DIFFER(fmod(a, b), b) ? fmod(a, b) + b : fmod(a, b))
#define real_maximum(T, a, b) (a > b || a != a ? a : b)
#define real_minimum(T, a, b) (a < b || a != a ? a : b)
#define real_eq(T, a, b) (a == b)
#define real_ne(T, a, b) (a != b)
#define real_lt(T, a, b) (a < b)
#define real_le(T, a, b) (a <= b)
#define real_gt(T, a, b) (a > b)
#define real_ge(T, a, b) (a >= b)
#define real_both(T, a, b) (a != 0 && b != 0)
#define real_either(T, a, b) (a != 0 || b != 0)
#define real_clamp(T, a, b, c) (c < (b > a ? b : a) ? c : b > a ? b : a)
#define real_gate(T, a, b) (a <= 0 ? 0 : b)
#define real_leak(T, a, b, c) (a > 0 ? b : b * c)
#define real_where(T, a, b, c) (a != 0 ? b : c)
#define real_multiply_add(T, a, b, c) (a * b + c)

/* An optimizer's running mean of squares. One that its type cannot hold is kept as minus its root. */
#define IS_OUT_OF_RANGE(old, next, least) ((old) < (least) || (next) == INFINITY)
#define FOLLOW_ROOT(old, x, decay, rate) hypot((old < 0 ? -old : sqrt(old)) * sqrt(decay), x * sqrt(rate))
#define SQUARE_OR_ROOT(root, least) (IS_OUT_OF_RANGE((root) * (root), (root) * (root), least) ? 0 - (root) : (root) * (root))
#define real_follow_square(T, a, b, c) \
    (IS_OUT_OF_RANGE(a, a * (1 - c) + b * b * c, 0) ? SQUARE_OR_ROOT(FOLLOW_ROOT(a, b, 1 - c, c), 0) : a * (1 - c) + b * b * c)

/* Those that differ on i64, where overflow wraps. */
FUNCTION long integer_power(long base, long exponent) {
    if (exponent < 0)
        return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
    ulong result = 1, factor = (ulong)base;
    for (; exponent > 0; exponent >>= 1, factor *= factor)
        result *= exponent & 1 ? factor : 1;
    return (long)result;
}

#define integer_neg(T, a) (long)(0 - (ulong)a)
#define integer_abs(T, a) (a < 0 ? integer_neg(T, a) : a)
#define integer_square(T, a) integer_mul(T, a, a)
#define integer_floor(T, a) a
#define integer_ceil(T, a) a
#define integer_round(T, a) a
#define integer_trunc(T, a) a
#define integer_isfinite(T, a) 1
#define integer_add(T, a, b) (long)((ulong)a + (ulong)b)
#define integer_sub(T, a, b) (long)((ulong)a - (ulong)b)
#define integer_mul(T, a, b) (long)((ulong)a * (ulong)b)
#define integer_pow(T, a, b) integer_power(a, b)
#define integer_floor_divide(T, a, b) (b == 0 || b == -1 ? integer_mul(T, a, b) : a / b - SIGNS_DIFFER(a % b, b))
#define integer_remainder(T, a, b) (b == 0 || b == -1 ? 0 : SIGNS_DIFFER(a % b, b) ? a % b + b : a % b)
