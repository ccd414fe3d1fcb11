/* Adam and AdamW in one pass. All threads read the count of steps, so it goes up only once they have:
 * after a barrier if there is one group, and else in a second launch with no elements. */
KERNEL run(PARAMETERS) {
    SET_UP;
    const bool is_live = !HALTED && !(skip_given && *skip);
    real taken = (real)(*steps + 1), factor = gradient_factor_given ? LOAD(gradient_factor, 0) : 1;
    real descent = *rate / expm1(taken * log_beta1), correction = 1 / sqrt(-expm1(taken * log_beta2));
    real kept = 1 - *rate * decoupled_decay;
    for (place base = GROUP_NUMBER * 4 * GROUP + LANE; is_live && base < count; base += GROUPS * 4 * GROUP) {
        real value[4], slope[4], mean[4], square[4];
        UNROLL for (int k = 0; k < 4; k++) {
            place i = base + k * GROUP < count ? base + k * GROUP : base;
            value[k] = LOAD(weight, i);
            slope[k] = value[k] * coupled_decay + LOAD(gradient, i) * factor;
            mean[k] = means[i] + (slope[k] - means[i]) * mean_rate;
            square[k] = slope[k] * square_rate * slope[k] + squares[i] * beta2;
        }
        UNROLL for (int k = 0; k < 4; k++) {
            place i = base + k * GROUP;
            if (i < count) {
                means[i] = mean[k];
                squares[i] = square[k];
                STORE(weight, i, mean[k] / (sqrt(square[k]) * correction + epsilon) * descent + value[k] * kept);
            }
        }
    }
    BARRIER;
    if (is_live && counts && LANE == 0)
        ++*steps;
}
