/* The frequencies of rotary embeddings, and the ways of scaling them to a longer context. */
#ifndef KEEL_MODELS_ROTARY_H
#define KEEL_MODELS_ROTARY_H

#include <keel/types.h>

enum {
    KEEL_MOST_ROTARY_PAIRS = 256
};

typedef enum keel_rotary_scaling {
    KEEL_SCALING_LINEAR, /* all are divided by the factor, which is 1 for no scaling */
    /* These two spare those that turn more than `high` times within the original context, and blend
     * down to `low` times: by the turns, and by their logarithm. */
    KEEL_SCALING_LLAMA3,
    KEEL_SCALING_YARN,
    KEEL_SCALING_LONGROPE /* each has a divisor of its own */
} keel_rotary_scaling;

typedef struct keel_rotary_spec {
    double base;         /* 0 for no rotary embeddings */
    double sliding_base; /* of the layers with a window, unscaled; 0 if they are like the rest */
    int64_t pairs;       /* that turn, of a head's first values */
    keel_rotary_scaling scaling;
    double factor, low, high, original_context;
    double gain;       /* on the cosines and sines */
    bool rounds_blend; /* YaRN's blend starts and ends at whole pairs */
    /* LongRoPE's: for a sequence within the original context, and for all of a longer one. */
    float divisors[2][KEEL_MOST_ROTARY_PAIRS];
} keel_rotary_spec;

typedef enum keel_rotary_table {
    KEEL_ROTARY_USUAL,
    KEEL_ROTARY_LONG,    /* differs only with LongRoPE */
    KEEL_ROTARY_SLIDING, /* differs only with a sliding base */
    KEEL_ROTARY_TABLES
} keel_rotary_table;

/* In radians for each position. */
float keel_rotary_frequency(const keel_rotary_spec *rotary, keel_rotary_table table, int64_t pair);

/* Whether a sequence of that length takes the long table. */
static inline bool keel_is_long_sequence(const keel_rotary_spec *rotary, int64_t length) {
    return rotary->scaling == KEEL_SCALING_LONGROPE && (double)length > rotary->original_context;
}

#endif
