/* Attention, and the other parts of a transformer's block.
 *
 * Heads follow time: a tensor here is [batch, time, heads, width], which is a plain reshape of a
 * linear layer's result. Any strides work. */
#ifndef KEEL_ATTENTION_H
#define KEEL_ATTENTION_H

#include <keel/types.h>

KEEL_BEGIN_DECLARATIONS

typedef struct keel_attention_options {
    uint32_t size, marker; /* set by the init function */
    /* Nonzero for each query to see only the keys up to its own place; default 0. If there are more
     * keys than queries, the last query goes with the last key. */
    int64_t causal;
    double scale;      /* of the scores; the default, 0, is 1 / sqrt(width) */
    double dropout;    /* of the probabilities, below 1; default 0 */
    keel_tensor *mask; /* bool [batch, keys], false for padding; or NULL */
    /* A cache, of which every query also sees the first `past_length` positions; or all three NULL.
     * The length is an i64 tensor, so that one captured step serves every position. With a cache
     * there is no gradient and no dropout. */
    keel_tensor *past_keys, *past_values, *past_length;
    /* Two limits on how far back a causal query sees, into the cache too. With a sliding window, it
     * sees that many keys, its own among them; the default, 0, is no limit. */
    int64_t window;
    /* For sequences that are packed into one row: i64 [batch, queries], which start again at 0 for
     * each; or NULL. A query at position p sees its own key and the p before it. */
    keel_tensor *positions;
} keel_attention_options;

KEEL_API void keel_attention_options_init(keel_attention_options *options, size_t size);

/* softmax(scale q k) v for each head, in the shape of `queries`. Keys and values have one shape.
 * They may have fewer heads, each of which serves an equal run of the queries' heads. A query that
 * sees no key gives zeros. Both passes take memory in proportion to the length, and not to its
 * square. On the CPU, a packed row takes the time of its sequences alone. */
KEEL_API keel_tensor *keel_attention(keel_tensor *queries, keel_tensor *keys, keel_tensor *values,
                                     const keel_attention_options *options);

/* Rotary embeddings. Element i of each head is paired with element i + width / 2, and the pair
 * turns by angle i. The cosines and sines of the angles are [time, width / 2] or [batch, time,
 * width / 2]. As a rule, the angle is the position times base ^ (-2 i / width). */
KEEL_API keel_tensor *keel_apply_rotary(keel_tensor *x, keel_tensor *cosines, keel_tensor *sines);

/* silu(gate) * value. */
KEEL_API keel_tensor *keel_swiglu(keel_tensor *gate, keel_tensor *value);

KEEL_END_DECLARATIONS

#endif
