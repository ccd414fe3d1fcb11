/* The inside of an optimizer.
 *
 * A step first computes, which may allocate and fail, and then commits, which does neither. All
 * that changes from step to step lives in tensors. */
#ifndef KEEL_NN_OPTIMIZER_H
#define KEEL_NN_OPTIMIZER_H

#include "nn/data_parallel.h"
#include "nn/loss_scaler.h"
#include "nn/module.h"

enum {
    KEEL_SLOT_STATES = 3
};

/* One parameter's place in an optimizer. */
typedef struct keel_slot {
    keel_tensor *state[KEEL_SLOT_STATES]; /* the rule's own, made at its first step */
    const char *name;
    int group;
    keel_tensor *next[3]; /* values that the rule has computed and not yet committed */
    /* During a step in which this rank has no gradient for it, a bool in place of the update's
     * `skip`, which also holds if no rank has one. */
    keel_tensor *skip;
    keel_tensor *average; /* of keel_optimizer_keep_average; or NULL */
    /* During an update: the parameter and its gradient, or if it is sharded this rank's shares. */
    keel_tensor *weight, *gradient;
    bool is_sharded;
    /* Held on rank 0: the whole of a sharded state, unless that has been written since; or NULL. */
    keel_tensor *gathered[KEEL_SLOT_STATES];
} keel_slot;

typedef struct keel_group {
    keel_tensor *base_rate;
    double weight_decay;
    keel_tensor *rate; /* during a step: after the schedule */
} keel_group;

/* What a rule needs to update one parameter. */
typedef struct keel_update {
    const keel_optimizer *optimizer;
    keel_tensor *parameter; /* or the share of it that the slot's state is for */
    keel_slot *slot;
    const keel_group *group;
    /* What the gradient is multiplied by, in turn, since their product can be too small for a
     * float. Either may be NULL. */
    keel_tensor *gradient_factors[2];
    keel_tensor
        *skip; /* a bool that, if it holds, leaves the weight and its state alone; or NULL */
    keel_tensor *old_share, *new_share; /* of the average and the weight in the next average */
} keel_update;

typedef struct keel_rule {
    const char *name;
    void (*compute)(const keel_update *update);
    void (*commit)(const keel_update *update);
    /* What it keeps for each parameter, by PyTorch's names: an i64 count, or else values of the
     * parameter's shape. Those are at least f32, since an epsilon of 1e-8 is zero in f16. */
    struct {
        const char *name;
        bool is_count;
    } states[KEEL_SLOT_STATES];
} keel_rule;

typedef struct keel_schedule {
    int64_t warmup_steps;
    enum {
        KEEL_DECAY_NONE,
        KEEL_DECAY_STEP,
        KEEL_DECAY_COSINE,
        KEEL_DECAY_LINEAR
    } decay;
    int64_t steps; /* the period, or the total */
    double factor; /* for each period, or at the end */
} keel_schedule;

struct keel_optimizer {
    keel_object object;
    const keel_rule *rule;
    union {
        keel_sgd_options sgd;
        keel_adam_options adam;
        keel_rmsprop_options rmsprop;
    } settings;
    int64_t count;
    keel_tensor **parameters;
    keel_slot *slots;
    keel_members names; /* every name of every parameter, tied ones too; no references */
    KEEL_ARRAY(keel_group) groups;
    keel_schedule schedule;
    keel_tensor *steps; /* i64: the schedule's position */
    double clip_norm, average_span;
    keel_scaler scaler;
    keel_data_parallel data_parallel;
};

static inline keel_context *keel_usable_optimizer(const keel_optimizer *optimizer) {
    return optimizer && keel_usable(optimizer->object.context) ? optimizer->object.context : NULL;
}

static inline bool keel_takes_part(const keel_tensor *parameter) {
    return parameter->requires_grad && parameter->gradient;
}

static inline bool keel_has_shards(const keel_optimizer *optimizer) {
    return optimizer->data_parallel.consent != NULL;
}

keel_optimizer *keel_optimizer_new(keel_module *module, const keel_rule *rule, double learning_rate,
                                   double weight_decay);

/* Raises an error unless low <= value < high. */
bool keel_check_setting(keel_context *context, const char *call, const char *setting, double value,
                        double low, double high);

/* State `index` of the update's slot, which is zeros at first. */
keel_tensor *keel_slot_state(const keel_update *update, int index);

/* For rules that are made of ordinary ops. The first gives the gradient, unscaled and clipped, plus
 * the decay of `weight`, in that tensor's dtype. */
keel_tensor *keel_decayed_gradient(const keel_update *update, keel_tensor *weight);
keel_tensor *keel_unless_skipped(const keel_update *update, keel_tensor *old, keel_tensor *next);

/* Two factors whose product clips the gradients, once they are multiplied by `unscale`, which may
 * be NULL. */
void keel_clipping_factors(const keel_optimizer *optimizer, keel_tensor *unscale,
                           keel_tensor **factors);

/* The two stages of a step for an optimizer's averages. The first does nothing if it has none. */
void keel_find_average_shares(const keel_optimizer *optimizer, keel_update *update);
void keel_commit_average(const keel_update *update);

/* The schedule's factor for the next step, or NULL if it is always 1. */
keel_tensor *keel_schedule_factor(const keel_optimizer *optimizer);

#endif
