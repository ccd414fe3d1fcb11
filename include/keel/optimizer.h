/* Optimizers, with the update rules and defaults of PyTorch, and learning-rate schedules.
 *
 * An optimizer takes the parameters that its module has when it is made. A step passes over those
 * that are frozen or have no gradient. A step that fails changes no weight and no state. */
#ifndef KEEL_OPTIMIZER_H
#define KEEL_OPTIMIZER_H

#include <keel/types.h>

KEEL_BEGIN_DECLARATIONS

typedef struct keel_sgd_options {
    uint32_t size, marker; /* set by the init function */
    double learning_rate;  /* default 1e-3 */
    double momentum;       /* default 0 */
    double weight_decay;   /* added to the gradient; default 0 */
    int64_t nesterov;      /* nonzero for Nesterov momentum; default 0 */
} keel_sgd_options;

typedef struct keel_adam_options {
    uint32_t size, marker; /* set by the init function */
    double learning_rate;  /* default 1e-3 */
    double beta1, beta2;   /* default 0.9 and 0.999 */
    double epsilon;        /* default 1e-8 */
    double weight_decay;   /* added to the gradient; default 0 */
} keel_adam_options;

typedef struct keel_adamw_options {
    uint32_t size, marker; /* set by the init function */
    double learning_rate;  /* default 1e-3 */
    double beta1, beta2;   /* default 0.9 and 0.999 */
    double epsilon;        /* default 1e-8 */
    double weight_decay;   /* times the learning rate, the share that each step takes off; default
                              0.01 */
} keel_adamw_options;

typedef struct keel_rmsprop_options {
    uint32_t size, marker; /* set by the init function */
    double learning_rate;  /* default 0.01 */
    double alpha;          /* the share of the mean square that each step keeps; default 0.99 */
    double epsilon;        /* added to its root; default 1e-8 */
    double momentum;       /* default 0 */
    double weight_decay;   /* added to the gradient; default 0 */
} keel_rmsprop_options;

KEEL_API void keel_sgd_options_init(keel_sgd_options *options, size_t size);
KEEL_API void keel_adam_options_init(keel_adam_options *options, size_t size);
KEEL_API void keel_adamw_options_init(keel_adamw_options *options, size_t size);
KEEL_API void keel_rmsprop_options_init(keel_rmsprop_options *options, size_t size);

/* Each keeps the module's parameters alive, and it is an error if there are none. For one optimizer
 * over several modules, make them children of one parent. */
KEEL_API keel_optimizer *keel_sgd(keel_module *module, const keel_sgd_options *options);
KEEL_API keel_optimizer *keel_adam(keel_module *module, const keel_adam_options *options);
KEEL_API keel_optimizer *keel_adamw(keel_module *module, const keel_adamw_options *options);
KEEL_API keel_optimizer *keel_rmsprop(keel_module *module, const keel_rmsprop_options *options);

/* Frees an optimizer before its context would. */
KEEL_API void keel_optimizer_free(keel_optimizer *optimizer);

/* One training step: the three calls below, in order. It clears the gradients even if it fails. */
KEEL_API void keel_minimize(keel_optimizer *optimizer, keel_tensor *loss);

/* Adds the gradient of `loss` to this optimizer's parameters, and to no other leaf. Call it several
 * times before a step to accumulate. */
KEEL_API void keel_optimizer_backward(keel_optimizer *optimizer, keel_tensor *loss);

/* Updates the weights and moves the schedule on. The gradients stay until they are cleared. */
KEEL_API void keel_optimizer_step(keel_optimizer *optimizer);
KEEL_API void keel_optimizer_zero_grad(keel_optimizer *optimizer);

/* Moves the parameters whose names match `pattern` (see module.h) to a new group with its own
 * settings, and returns the group's number. All parameters start in group 0. It is an error if none
 * matches. */
KEEL_API int keel_optimizer_add_group(keel_optimizer *optimizer, const char *pattern,
                                      double learning_rate, double weight_decay);

/* Sets a group's learning rate before the schedule; and reads the one that its next step will use.
 */
KEEL_API void keel_optimizer_set_learning_rate(keel_optimizer *optimizer, int group,
                                               double learning_rate);
KEEL_API double keel_optimizer_learning_rate(keel_optimizer *optimizer, int group);

/* Makes each step scale the gradients down, if need be, so that their joint L2 norm is at most
 * `max_norm`. 0 turns that off. keel_grad still shows them unclipped. */
KEEL_API void keel_optimizer_set_clip_norm(keel_optimizer *optimizer, double max_norm);

/* Makes each step end by moving the parameters of `average`, a second module that is built alike,
 * toward the new weights: by 1 / (1 + span * t) of the way, after t earlier steps. So the average
 * is over about the latest share `span` of the run. 1 gives the mean of all steps, as PyTorch's
 * AveragedModel does, and 0 a copy. Buffers, and parameters with no gradient, stay as they are. A
 * step that loss scaling skips counts the old weights again. The averages must be f32 or f64. The
 * optimizer keeps them alive, but a checkpoint needs their module. */
KEEL_API void keel_optimizer_keep_average(keel_optimizer *optimizer, keel_module *average,
                                          double span);

/* A schedule multiplies every group's learning rate by a factor of t, the number of steps taken so
 * far. Warm-up gives (t + 1) / steps for its steps. The decay, of which the last one set holds,
 * starts after it, with u = t - warm-up steps:
 *
 *     step:    factor ^ floor(u / period)
 *     cosine:  from 1 at u = 0 to final_factor at t = total_steps, where it stays
 *     linear:  the same, in a straight line */
KEEL_API void keel_schedule_warmup(keel_optimizer *optimizer, int64_t steps);
KEEL_API void keel_schedule_step(keel_optimizer *optimizer, int64_t period, double factor);
KEEL_API void keel_schedule_cosine(keel_optimizer *optimizer, int64_t total_steps,
                                   double final_factor);
KEEL_API void keel_schedule_linear(keel_optimizer *optimizer, int64_t total_steps,
                                   double final_factor);

KEEL_END_DECLARATIONS

#endif
