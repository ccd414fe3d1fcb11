#include "nn/shards.h"

/* A parameter's shares take messages of their own, which for a smaller one cost more than they
 * save. */
enum {
    LEAST_SHARDED = 1 << 15
};

keel_tensor *keel_own_share(keel_tensor *whole) {
    if (!whole)
        return NULL;
    keel_range share =
        keel_share_of_rank(whole->context, keel_numel(whole), keel_own_rank(whole->context));
    return keel_slice(keel_reshape(keel_detach(whole), KEEL_SHAPE(keel_numel(whole))), 0,
                      share.begin, share.end, 1);
}

static void run_together(const keel_op *op, keel_tensor *x) {
    KEEL_APPLY(keel_tensor_context(x), op, KEEL_INPUTS(x), KEEL_IN_PLACE(x));
}

static const keel_op agree = {.name = "agree", .kernel = KEEL_KERNEL_AGREE};

keel_tensor *keel_sum_over_ranks(keel_tensor *value) {
    keel_tensor *total = keel_copy_as(value, KEEL_F64);
    run_together(&agree, total);
    return keel_cast(total, keel_tensor_dtype(value));
}

/* It writes to a tensor that outlasts the step, so that a plan moves it to the end with the update.
 */
void keel_agree_to_commit(const keel_optimizer *optimizer) {
    run_together(&agree, optimizer->data_parallel.consent);
}

void keel_gather_shares(keel_tensor *whole) {
    static const keel_op op = {.name = "gather_shares", .kernel = KEEL_KERNEL_GATHER_SHARES};
    run_together(&op, whole);
}

static void shard_slot(const keel_optimizer *optimizer, keel_slot *slot) {
    keel_context *context = optimizer->object.context;
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *shares[KEEL_SLOT_STATES] = {0};
    for (int kind = 0; kind < KEEL_SLOT_STATES; kind++) {
        keel_tensor *whole = slot->state[kind];
        if (whole && !optimizer->rule->states[kind].is_count)
            shares[kind] = keel_held_for(
                keel_named(keel_clone(keel_own_share(whole)), whole->view.storage->name),
                KEEL_FOR_OPTIMIZER, slot->name);
    }
    slot->is_sharded = keel_usable(context);
    for (int kind = 0; kind < KEEL_SLOT_STATES && slot->is_sharded; kind++)
        if (shares[kind])
            keel_replace(&slot->state[kind], shares[kind]);
    keel_scope_end(scope);
}

void keel_shard_slots(keel_optimizer *optimizer) {
    keel_context *context = optimizer->object.context;
    keel_tensor **consent = &optimizer->data_parallel.consent;
    for (int64_t i = 0; i < optimizer->count && keel_usable(context); i++) {
        const keel_tensor *parameter = optimizer->parameters[i];
        if (optimizer->slots[i].is_sharded || keel_device_of(parameter) != context->cpu ||
            keel_numel(parameter) < keel_larger(LEAST_SHARDED, keel_rank_count(context)) ||
            !keel_is_contiguous(parameter))
            continue;
        keel_scope scope = keel_scope_begin(context);
        if (!*consent)
            *consent = keel_hold(keel_named(
                keel_filled(optimizer->steps, KEEL_F64, &(keel_shape){0}, 0), "consent"));
        shard_slot(optimizer, &optimizer->slots[i]);
        keel_scope_end(scope);
        context->revision++;
    }
}

/* A rank whose first step failed early may lack a state that others have made, as zeros. */
static void gather_slot(keel_tensor *parameter, keel_slot *slot, int kind) {
    keel_context *context = parameter->context;
    keel_tensor *share = slot->state[kind];
    double holders = share != NULL;
    if (!keel_agree(context, "checkpoint_gather", (uint64_t)kind, &holders, 1) || holders == 0)
        return;
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *whole =
        keel_tensor_new(context, context->cpu,
                        share ? share->view.dtype : keel_compute_dtype(parameter->view.dtype),
                        &parameter->view.shape);
    keel_assign(keel_own_share(whole), share ? share : keel_literal(context, 0));
    keel_gather_shares(whole);
    if (keel_usable(context) && keel_own_rank(context) == 0)
        keel_replace(&slot->gathered[kind], keel_held_for(whole, KEEL_FOR_OPTIMIZER, slot->name));
    keel_scope_end(scope);
}

void keel_gather_state(keel_optimizer *optimizer) {
    keel_drop_gathered_state(optimizer);
    for (int64_t i = 0; i < optimizer->count; i++)
        for (int kind = 0; kind < KEEL_SLOT_STATES && optimizer->rule->states[kind].name; kind++)
            if (keel_usable_optimizer(optimizer) &&
                keel_is_share(optimizer, &optimizer->slots[i], kind))
                gather_slot(optimizer->parameters[i], &optimizer->slots[i], kind);
}

void keel_drop_gathered_state(keel_optimizer *optimizer) {
    for (int64_t i = 0; keel_has_shards(optimizer) && i < optimizer->count; i++)
        for (int kind = 0; kind < KEEL_SLOT_STATES; kind++)
            keel_replace(&optimizer->slots[i].gathered[kind], NULL);
}
