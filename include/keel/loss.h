/* Losses. The short form of each is the mean, of shape []; the form that ends in _with has the
 * other settings. */
#ifndef KEEL_LOSS_H
#define KEEL_LOSS_H

#include <keel/types.h>

KEEL_BEGIN_DECLARATIONS

typedef enum keel_reduction {
    KEEL_REDUCE_MEAN = 0,
    KEEL_REDUCE_SUM = 1,
    KEEL_REDUCE_NONE = 2
} keel_reduction;

typedef struct keel_cross_entropy_options {
    uint32_t size, marker;      /* set by the init function */
    int64_t ignore_index;       /* a target that does not count; default -100 */
    double label_smoothing;     /* from 0, the default, to 1 */
    keel_tensor *class_weights; /* [classes], or NULL; they get no gradient */
    int64_t reduction;          /* a keel_reduction; default the mean */
} keel_cross_entropy_options;

KEEL_API void keel_cross_entropy_options_init(keel_cross_entropy_options *options, size_t size);

/* `logits` is [..., classes], with the classes last, and `targets` holds class numbers in the shape
 * [...]. The mean divides by the total weight of the targets that count, and is 0 if none does. Any
 * other target outside [0, classes) is a KEEL_ERROR_INDEX.
 *
 * Float targets in the shape of the logits are probabilities, as for mixup or distillation. Then
 * every row counts, and the mean divides by the rows. */
KEEL_API keel_tensor *keel_cross_entropy(keel_tensor *logits, keel_tensor *targets);
KEEL_API keel_tensor *keel_cross_entropy_with(keel_tensor *logits, keel_tensor *targets,
                                              const keel_cross_entropy_options *options);

/* keel_cross_entropy(keel_forward(head, states), targets), for a head with so many classes that its
 * logits would fill the memory. `states` is [..., width], and `targets` holds class numbers in the
 * shape [...]. The head is any module that takes each row by itself. It runs once on each chunk of
 * rows, whose gradients are found at once, so only one chunk's logits exist at a time. The loss is
 * at least f32.
 *
 * A row whose target is -100 does not count, but is computed: leave most of those out with
 * keel_index_select. With 0 for `chunk_rows`, as in the short form, a chunk has about 8 million
 * logits, and at least 64 rows. */
KEEL_API keel_tensor *keel_head_cross_entropy(keel_module *head, keel_tensor *states,
                                              keel_tensor *targets);
KEEL_API keel_tensor *keel_head_cross_entropy_with(keel_module *head, keel_tensor *states,
                                                   keel_tensor *targets, int64_t chunk_rows);

/* Binary cross-entropy from logits. `targets` has their shape, and holds probabilities.
 * `positive_weight`, which may be NULL, broadcasts to that shape and scales the positive term. */
KEEL_API keel_tensor *keel_binary_cross_entropy(keel_tensor *logits, keel_tensor *targets);
KEEL_API keel_tensor *keel_binary_cross_entropy_with(keel_tensor *logits, keel_tensor *targets,
                                                     keel_tensor *positive_weight,
                                                     keel_reduction reduction);

/* Squared error. The shapes must be equal: [n, 1] against [n] is an error, not a broadcast. */
KEEL_API keel_tensor *keel_mse_loss(keel_tensor *predictions, keel_tensor *targets);
KEEL_API keel_tensor *keel_mse_loss_with(keel_tensor *predictions, keel_tensor *targets,
                                         keel_reduction reduction);

/* Absolute error, with equal shapes too. */
KEEL_API keel_tensor *keel_l1_loss(keel_tensor *predictions, keel_tensor *targets);
KEEL_API keel_tensor *keel_l1_loss_with(keel_tensor *predictions, keel_tensor *targets,
                                        keel_reduction reduction);

/* Half the squared error up to an error of `delta`, and with that slope beyond. The shapes are
 * equal, and `delta` is positive; in the short form it is 1. */
KEEL_API keel_tensor *keel_huber_loss(keel_tensor *predictions, keel_tensor *targets);
KEEL_API keel_tensor *keel_huber_loss_with(keel_tensor *predictions, keel_tensor *targets,
                                           double delta, keel_reduction reduction);

/* The Kullback-Leibler divergence of each row: the sum of t (log t - log p) over the last axis.
 * `targets` holds the probabilities t, in the same shape; one of 0 adds nothing. The mean is over
 * the rows, as PyTorch's "batchmean". */
KEEL_API keel_tensor *keel_kl_div(keel_tensor *log_probabilities, keel_tensor *targets);
KEEL_API keel_tensor *keel_kl_div_with(keel_tensor *log_probabilities, keel_tensor *targets,
                                       keel_reduction reduction);

KEEL_END_DECLARATIONS

#endif
