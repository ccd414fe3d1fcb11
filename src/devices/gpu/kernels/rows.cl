/* Softmax, normalisation, rotation and cross-entropy, by rows. launch.h lists the operands. */
#include "lanes.cl"

#define IN(tensor) ((real)LOAD(tensor, row * length + i))
#define OUT(term) WITH_EACH(length, term, if (i < length) STORE(out0, row * length + i, value))
#define WEIGHT(i) (in2_given ? (real)LOAD(in2, i) : (real)1)

KERNEL run(PARAMETERS) {
    BEGIN_ROWS;
#if defined KERNEL_softmax
    ROW_LARGEST(largest, length, IN(in0));
    real shift = largest == -INFINITY ? 0 : largest;
    ROW_SUM(sum, length, exp(IN(in0) - shift));
    sum = largest == -INFINITY ? 1 : sum;
    OUT(variant ? IN(in0) - shift - log(sum) : exp(IN(in0) - shift) / sum);
#elif defined KERNEL_softmax_gradient
    ROW_SUM(sum, length, variant ? IN(in1) : IN(in1) * IN(in0));
    ROW_SUM(possible, variant ? length : 0, (real)(IN(in0) != -INFINITY));
    OUT(!variant ? IN(in0) * (IN(in1) - sum) : possible == 0 ? 0 : IN(in1) - exp(IN(in0)) * sum);
#elif defined KERNEL_normalize
    /* The mean of the deviations corrects the first mean's rounding. */
    ROW_SUM(sum, variant ? 0 : length, IN(in0));
    real mean = sum / (real)length;
    ROW_SUM(rest, variant ? 0 : length, IN(in0) - mean);
    rest /= (real)length;
    ROW_SUM(squares, length, (IN(in0) - mean - rest) * (IN(in0) - mean - rest));
    real spread = squares / (real)length + setting, scale = 1 / sqrt(spread), down = 1, up = 1;
#define DEVIATION ((IN(in0) * down - mean) * up - rest)
    /* Where the squares do not fit, each thread sums the whole row again in another unit, with no barrier. */
    if (is_live && length > 0 && !(spread >= least && spread < INFINITY)) {
        down = spread < least ? 1 : shrinking;
        up = spread < least ? 1 / shrinking : 1;
        mean = variant ? 0 : LOAD(in0, row * length) * down;
        rest = sum = squares = 0;
        real lost = 0;
        for (place i = 0; !variant && i < length; i++)
            add_carefully(&sum, &lost, DEVIATION);
        rest = sum / (real)length;
        lost = 0;
        for (place i = 0; i < length; i++)
            add_carefully(&squares, &lost, DEVIATION * DEVIATION);
        scale = 1 / hypot(sqrt(squares / (real)length), sqrt(setting) * down * up);
        /* In a row of equal values, nothing but the epsilon counts, and it may not survive the unit. */
        if (squares == 0) {
            scale = 1 / sqrt(setting);
            mean = variant ? 0 : LOAD(in0, row * length);
            down = up = 1;
        }
    }
    OUT(DEVIATION * scale);
    EACH_IN_ROW(i, 1) STORE(out1, row, scale * down * up);
#elif defined KERNEL_normalize_gradient
    ROW_SUM(sum, variant ? 0 : length, IN(in1));
    ROW_SUM(along, length, IN(in1) * IN(in0));
    real mean = sum / (real)length, gradient = along / (real)length, scale = LOAD(in2, row);
    OUT((IN(in1) - mean - IN(in0) * gradient) * scale);
#elif defined KERNEL_rotate
    place pairs = (place)number, first = row * pairs % angles;
    EACH_IN_ROW(i, length) {
        bool is_first = i / pairs % 2 == 0;
        real cosine = LOAD(in1, first + i % pairs), sine = LOAD(in2, first + i % pairs),
             other = LOAD(in0, row * length + (is_first ? i + pairs : i - pairs));
        STORE(out0, row * length + i, IN(in0) * cosine + other * (is_first == (variant != 0) ? sine : -sine));
    }
#elif defined KERNEL_cross_entropy
    place count = !is_live || in1[row] == number ? 0 : length, target = count > 0 ? (place)in1[row] : 0;
    ROW_LARGEST(largest, count, IN(in0));
    ROW_SUM(sum, count, exp(IN(in0) - largest));
    real log_sum = log(sum);
    ROW_SUM(spread, setting > 0 ? count : 0, WEIGHT(i) * (largest - IN(in0) + log_sum));
    EACH_IN_ROW(i, 1) {
        real weight = count > 0 ? WEIGHT(target) : 0, own = count > 0 ? largest - LOAD(in0, row * length + target) + log_sum : 0;
        STORE(out0, row, count > 0 ? (1 - setting) * weight * own + setting / (real)length * spread : 0);
        STORE(out1, row, weight);
        STORE(out2, 2 * row, count > 0 ? largest : 0);
        STORE(out2, 2 * row + 1, count > 0 ? log_sum : 0);
    }
#else
    bool counts = is_live && in1[row] != number;
    place target = counts ? (place)in1[row] : 0;
    ROW_SUM(weights, setting > 0 ? length : 0, WEIGHT(i));
    real on_target = LOAD(in4, row) * (1 - setting) * WEIGHT(target), on_each = LOAD(in4, row) * setting / (real)length;
    real largest = LOAD(in3, 2 * row), log_sum = LOAD(in3, 2 * row + 1), on_all = on_target + on_each * weights;
    OUT(counts ? exp(IN(in0) - largest - log_sum) * on_all - WEIGHT(i) * on_each - (i == target ? on_target : 0) : 0);
#endif
}
