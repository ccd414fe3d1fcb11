/* Su and others (2021); for YaRN, Peng and others (2023); for LongRoPE, Ding and others (2024). */
#include "models/rotary.h"

#include <math.h>

/* The power is in f32, as in transformers. */
static double unscaled_frequency(double base, int64_t pair, int64_t pairs) {
    return 1 / powf((float)base, (float)pair / (float)pairs);
}

static double within_0_and_1(double x) {
    return fmin(fmax(x, 0), 1);
}

/* The pair, as a real number, that turns so many times within the original context. */
static double pair_that_turns(const keel_rotary_spec *rotary, double turns) {
    return (double)rotary->pairs * log(rotary->original_context / (2 * M_PI * turns)) /
           log(rotary->base);
}

static double spared_by_yarn(const keel_rotary_spec *rotary, int64_t pair) {
    double first = pair_that_turns(rotary, rotary->high),
           last = pair_that_turns(rotary, rotary->low);
    first = fmax(rotary->rounds_blend ? floor(first) : first, 0);
    last = fmin(rotary->rounds_blend ? ceil(last) : last, 2 * (double)rotary->pairs - 1);
    return 1 - within_0_and_1(((double)pair - first) / (last == first ? 0.001 : last - first));
}

float keel_rotary_frequency(const keel_rotary_spec *rotary, keel_rotary_table table, int64_t pair) {
    if (table == KEEL_ROTARY_SLIDING && rotary->sliding_base > 0)
        return (float)unscaled_frequency(rotary->sliding_base, pair, rotary->pairs);
    double frequency = unscaled_frequency(rotary->base, pair, rotary->pairs);
    if (rotary->scaling == KEEL_SCALING_LONGROPE)
        return (float)(frequency / rotary->divisors[table == KEEL_ROTARY_LONG][pair]);
    double turns = rotary->original_context * frequency / (2 * M_PI);
    double spared = rotary->scaling == KEEL_SCALING_LLAMA3
                        ? within_0_and_1((turns - rotary->low) / (rotary->high - rotary->low))
                    : rotary->scaling == KEEL_SCALING_YARN ? spared_by_yarn(rotary, pair)
                                                           : 0;
    return (float)(frequency * (spared + (1 - spared) / rotary->factor));
}
