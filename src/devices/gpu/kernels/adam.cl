/* Adam and AdamW in one pass. All threads read the count of steps, so it goes up only once they have:
 * after a barrier if there is one group, and else in a second launch with no elements. */
#include "arithmetic.cl"

KERNEL run(PARAMETERS) {
    SET_UP;
    const bool is_live = !HALTED && !(skip_given && *skip);
    real taken = (real)(*steps + 1);
    real first = first_factor_given ? LOAD(first_factor, 0) : 1, second = second_factor_given ? LOAD(second_factor, 0) : 1;
    real descent = *rate / expm1(taken * log_beta1), correction = 1 / sqrt(-expm1(taken * log_beta2));
    real kept = 1 - *rate * decoupled_decay;
    for (place base = GROUP_NUMBER * 4 * GROUP + LANE; is_live && base < count; base += GROUPS * 4 * GROUP) {
        real value[4], grad[4], old_mean[4], old_square[4];
        UNROLL for (int k = 0; k < 4; k++) {
            place i = base + k * GROUP < count ? base + k * GROUP : base;
            value[k] = LOAD(weight, i);
            grad[k] = value[k] * coupled_decay + LOAD(gradient, i) * first * second;
            old_mean[k] = means[i];
            old_square[k] = squares[i];
        }
        UNROLL for (int k = 0; k < 4; k++) {
            place i = base + k * GROUP;
            real mean = old_mean[k] + (grad[k] - old_mean[k]) * mean_rate;
            real square = grad[k] * square_rate * grad[k] + old_square[k] * beta2;
            real direction = mean / (sqrt(square) * correction + epsilon);
            if (IS_OUT_OF_RANGE(old_square[k], square, least)) {
                real root = FOLLOW_ROOT(old_square[k], grad[k], beta2, square_rate);
                mean = old_mean[k] * (1 - mean_rate) + grad[k] * mean_rate;
                square = SQUARE_OR_ROOT(root, least);
                direction = mean / (root + epsilon / correction) / correction;
            }
            if (i < count) {
                means[i] = mean;
                squares[i] = square;
                STORE(weight, i, direction * descent + value[k] * kept);
            }
        }
    }
    BARRIER;
    if (is_live && counts && LANE == 0)
        ++*steps;
}
